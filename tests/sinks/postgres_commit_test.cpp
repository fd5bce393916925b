#include <gmock/gmock.h>

#include "sinks/postgres/rows/cleaning.h"
#include "sinks/postgres_fixture.h"

namespace penstock::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class Commits : public WithSink {
 protected:
  void start(const std::string& yaml = "", bool keyed = true) {
    sink = make(yaml, std::vector<std::string>(keyed ? 1 : 0, "key"));
    state = begin(*sink, {{"a", block_cursor(0, 0)}, {"b", block_cursor(0, 0)}});
    at = state.writers.front();
    writer = sink->writer(0);
  }

  Result<> send(connector::Commit commit, const std::string& stream,
                const connector::Cursor& cursor) {
    commit.previous = commit.checkpoint = at;
    commit.checkpoint[stream] = cursor;
    TRY(writer->commit(commit, {}));
    at = commit.checkpoint;
    return {};
  }

  Result<> write(const std::vector<SinkRow>& rows, std::int64_t final_block = 0) {
    return send({.batches = {sink_batch(rows)}}, rows.back().stream,
                block_cursor(rows.back().block, final_block));
  }

  Result<> rewind(const std::string& stream, std::int64_t block) {
    return send({.rewind = {{stream, block_cursor(block, 0)}}}, stream, block_cursor(block, 0));
  }

  std::vector<std::string> table() { return column("SELECT t FROM sinks.t ORDER BY key"); }

  std::unique_ptr<connector::Sink> sink;
  connector::SinkState state;
  connector::Checkpoint at;
  std::unique_ptr<connector::SinkWriter> writer;
};

TEST_F(Commits, AFinalWriteOutlivesTheUndoOfTheOneThatItReplaced) {
  start();
  must(write({{"a", 1, "k", 1}}));
  must(write({{"b", 1, "k", 2}}, 1));
  must(rewind("a", 0));
  EXPECT_THAT(table(), ElementsAre("(k,2,0)"));
}

TEST_F(Commits, ASuppressedWriteTakesEffectOnceTheOrphanIsGone) {
  start("on_conflict: nothing");
  must(write({{"a", 1, "k", 1}}));
  must(write({{"b", 1, "k", 2}}, 1));
  EXPECT_THAT(table(), ElementsAre("(k,1,0)"));
  must(rewind("a", 0));
  EXPECT_THAT(table(), ElementsAre("(k,2,0)"));
}

TEST_F(Commits, AnUndoThatLandsAfterADeleteLeavesNoRow) {
  start();
  must(write({{"a", 1, "k", 1}, {"a", 2, "k", {}, 0, true}, {"a", 3, "k", 3}}));
  must(rewind("a", 2));
  EXPECT_THAT(table(), ElementsAre());
  must(rewind("a", 1));
  EXPECT_THAT(table(), ElementsAre("(k,1,0)"));
}

TEST_F(Commits, TheUsersOwnColumnsOutliveAnUndo) {
  start();
  must(write({{"a", 1, "deleted", 1}, {"a", 1, "updated", 1}, {"a", 2, "updated", 2}}));
  sql("ALTER TABLE sinks.t ADD note text; UPDATE sinks.t SET note = 'paid'");
  must(write({{"a", 3, "deleted", {}, 0, true}}));
  must(write({{"b", 1, "deleted", {}, 0, true}}));
  must(write({{"a", 4, "deleted", 4}}));
  sql("ALTER TABLE sinks.t ADD later int NOT NULL DEFAULT 7");
  must(rewind("a", 1));
  must(rewind("b", 0));
  EXPECT_THAT(table(), ElementsAre("(deleted,1,0,paid,7)", "(updated,1,0,paid,7)"));
}

TEST_F(Commits, AnUndoDoesNotBringBackARowThatSomeoneElseDeleted) {
  start();
  must(write({{"a", 1, "k", 1}}));
  must(write({{"a", 2, "k", 2}}));
  sql("DELETE FROM sinks.t");
  must(rewind("a", 1));
  EXPECT_THAT(table(), ElementsAre());
}

TEST_F(Commits, AnOrphanThatCannotBeDeletedIsNotPassedOver) {
  start();
  must(write({{"a", 1, "k", 1}}));
  sql(R"(CREATE FUNCTION sinks.keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
         CREATE TRIGGER keep BEFORE DELETE ON sinks.t FOR EACH ROW EXECUTE FUNCTION sinks.keep())");
  EXPECT_THAT(rewind("a", 0).error().describe(), HasSubstr("1 orphaned rows were not deleted"));
}

TEST_F(Commits, UniqueValuesThatMovedAlongKeysInOneBlockGoBack) {
  sql("CREATE TABLE sinks.t (key text PRIMARY KEY, level int8 UNIQUE, serial int8)");
  start();
  must(write({{"a", 1, "x", 1}, {"a", 1, "y", 2}, {"a", 1, "z", 3}}));
  must(write({{"a", 2, "x", 0}, {"a", 2, "y", 1}, {"a", 2, "z", 2}}));
  must(rewind("a", 1));
  EXPECT_THAT(table(), ElementsAre("(x,1,0)", "(y,2,0)", "(z,3,0)"));
}

TEST_F(Commits, ARowDeletedUnderTwoSpellingsOfItsKeyComesBackOnce) {
  sql("CREATE TABLE sinks.t (key bpchar PRIMARY KEY, level int8, serial int8)");
  start();
  must(write({{"a", 1, "k", 1}}));
  must(write({{"a", 2, "k", {}, 0, true}, {"a", 2, "k ", {}, 0, true}}));
  must(rewind("a", 1));
  EXPECT_THAT(table(), ElementsAre("(k,1,0)"));
}

TEST_F(Commits, SpellingsOfAKeyTakeEffectInTheirOrder) {
  sql("CREATE TABLE sinks.t (key bpchar PRIMARY KEY, level int8, serial int8)");
  start();
  must(write({{"a", 1, "k", 1}, {"a", 1, "k ", {}, 0, true}}, 1));
  EXPECT_THAT(table(), ElementsAre());
}

TEST_F(Commits, AColumnThatIsNoLongerWrittenLosesAnOrphansValueUnderAnotherSourcesRow) {
  start();
  must(write({{"a", 1, "old", 1, 1}}));
  must(write({{"a", 2, "new", 2, 2}, {"a", 2, "old", 2, 2}}));
  // The sink now writes a new column `serial` in place of the one that it wrote.
  sql("ALTER TABLE sinks.t RENAME serial TO retired; ALTER TABLE sinks.t ADD serial int8");
  start();
  must(write({{"b", 1, "new", 3, 3}, {"b", 1, "old", 3, 3}}));
  must(rewind("a", 1));
  EXPECT_THAT(table(), ElementsAre("(new,3,,3)", "(old,3,1,3)"));
  must(rewind("b", 0));
  EXPECT_THAT(table(), ElementsAre("(old,1,1,)"));
}

TEST_F(Commits, ARowThatIsWrittenAgainKeepsTheUsersOwnColumns) {
  sql("CREATE TABLE sinks.t (key bpchar PRIMARY KEY, level int8, serial int8, note text)");
  start();
  must(write({{"a", 1, "k ", 1}}));
  must(write({{"b", 1, "k", 2}}, 1));
  sql("UPDATE sinks.t SET note = 'paid'");
  must(rewind("a", 0));
  EXPECT_THAT(table(), ElementsAre("(k,2,0,paid)"));
}

TEST_F(Commits, AnUndoLeavesOtherPartitionsAlone) {
  for (const bool keyed : {true, false}) {
    sql(fmt::format(R"(DROP TABLE IF EXISTS sinks.t;
        CREATE TABLE sinks.t (key text {}, level int8, serial int8) PARTITION BY RANGE (key);
        CREATE TABLE sinks.early PARTITION OF sinks.t FOR VALUES FROM ('a') TO ('m');
        CREATE TABLE sinks.late PARTITION OF sinks.t FOR VALUES FROM ('m') TO ('z'))",
                    keyed ? "UNIQUE" : ""));
    start("", keyed);
    must(write({{"a", 1, "b", 1}, {"a", 1, "n", 1}}));
    must(write({{"a", 2, "n", 2}, {"a", 2, "o'{}", 2}}));
    sql("UPDATE sinks.t SET level = level WHERE key = 'n'");
    must(connection->transaction({}, [&] {
      sql("LOCK TABLE sinks.early");
      return rewind("a", 1);
    }));
    EXPECT_THAT(table(), ElementsAre("(b,1,0)", "(n,1,0)"));
  }
}

TEST_F(Commits, AForkBelowWhatWasFinalIsRefused) {
  start();
  must(write({{"a", 9, "k", 1}}, 5));
  const Error error = rewind("a", 4).error();
  EXPECT_EQ(error.retry, Retry::kNever);
  EXPECT_THAT(error.message, HasSubstr("blocks after 4, but"));
  EXPECT_THAT(error.message, HasSubstr("only after block 5"));
}

TEST_F(Commits, RowsWrittenUnderAnotherRuleAreNotUndoneByThisOne) {
  start();
  must(write({{"a", 1, "k", 1}}));
  must(write({{"a", 2, "k", 2}}));
  start("on_conflict: nothing");
  must(write({{"a", 3, "other", 3}}));
  must(rewind("a", 2));
  EXPECT_THAT(table(), ElementsAre("(k,2,0)"));
  EXPECT_THAT(rewind("a", 1).error().message, HasSubstr("only after block 2"));
}

TEST_F(Commits, RowsSavedBeforeAndAfterAColumnWasAddedComeBackTogether) {
  start();
  must(write({{"a", 1, "early", 1}, {"a", 1, "late", 1}}));
  must(write({{"a", 2, "early", {}, 0, true}}));
  sql("ALTER TABLE sinks.t ADD note text DEFAULT 'none'; UPDATE sinks.t SET note = NULL");
  must(write({{"a", 3, "late", {}, 0, true}}));
  must(rewind("a", 1));
  EXPECT_THAT(table(), ElementsAre("(early,1,0,none)", "(late,1,0,)"));
}

TEST_F(Commits, ASourceThatIsNoLongerReadDoesNotHoldUpTheJournal) {
  start();
  must(write({{"a", 1, "k", 1}}));
  state.writers = {at};
  state.definitions = {{"b", "digest"}};
  must(sink->store(state, {}));
  must(write({{"b", 1, "k", 2}}, 1));
  EXPECT_EQ(sql("TABLE sinks._penstock_journal").size(), 0);
}

TEST_F(Commits, DefinitionsAreRemembered) {
  start();
  state.definitions = {{"a", "1f"}, {"b", "2e"}, {"it's \"odd\"", "3d"}};
  must(sink->store(state, {}));
  EXPECT_EQ(must(make("", {"key"})->open(std::nullopt, {})), state);
}

TEST_F(Commits, KeysAreCleanedBeforeTheyAreRoutedOrCompared) {
  const std::vector<SinkRow> rows{
      {"a", 1, "k\0"s, 1}, {"a", 1, "k\xff", 2}, {"a", 2, "k\uFFFD", 3}};
  Batch batch = sink_batch(rows);
  EXPECT_THAT(must(connector::Routing{64, {"key"}}.split(batch)),
              testing::Contains(testing::Property(&Batch::size, 3)));
  EXPECT_EQ(must(sinks::pg::clean_texts(batch)), 2);

  start();
  must(write(rows));
  must(rewind("a", 1));
  EXPECT_THAT(table(), ElementsAre("(k\uFFFD,2,0)"));
}

TEST_F(Commits, MoreValuesThanAStatementHasParametersAreWrittenDeletedAndUndone) {
  constexpr int kRows = 25'000;
  start();
  for (const int block : {1, 2}) {
    std::vector<SinkRow> rows;
    rows.reserve(kRows);
    for (int i = 0; i < kRows; ++i)
      rows.push_back({"a", block, std::to_string(i), 1, i, block == 2});
    must(write(rows, 1));
  }
  EXPECT_THAT(table(), ElementsAre());
  must(rewind("a", 1));
  EXPECT_EQ(table().size(), kRows);
}

TEST_F(Commits, OneThatFailedIsNotTakenForDoneBecauseItsCheckpointIsStored) {
  start();
  must(write({{"a", 1, "k", 1}}));
  sql(R"(CREATE FUNCTION sinks.cut() RETURNS trigger LANGUAGE plpgsql
         AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER cut AFTER UPDATE ON sinks._penstock_positions INITIALLY DEFERRED
         FOR EACH ROW EXECUTE FUNCTION sinks.cut())");
  EXPECT_EQ(rewind("a", 1).error().retry, Retry::kBackoff);
  EXPECT_FALSE(must(writer->recover({}, {})));

  // As if the COMMIT had arrived, and only its reply had been lost.
  sql("DROP TRIGGER cut ON sinks._penstock_positions");
  sql("UPDATE sinks._penstock_positions SET sequence = sequence + 1");
  EXPECT_TRUE(must(writer->recover({}, {})));
  must(write({{"a", 2, "k", 2}}));
}

TEST_F(Commits, ADatabaseThatLostSomethingHasTheEngineResume) {
  for (const std::string loss : {
           "UPDATE sinks._penstock_positions SET sequence = sequence - 1",
           "UPDATE sinks._penstock_positions SET epoch = epoch - 1",
           "UPDATE sinks._penstock_positions SET routing_key = ''",
           "DELETE FROM sinks._penstock_positions",
           "DROP TABLE sinks._penstock_positions",
           "ALTER TABLE sinks.t RENAME TO old; CREATE TABLE sinks.t (LIKE sinks.old INCLUDING ALL)",
       }) {
    start();
    must(write({{"a", at["a"].through.unit + 1, "k", 1}}));
    sql(loss);
    EXPECT_EQ(write({{"a", 99, "k", 2}}).error().retry, Retry::kResume) << loss;
    EXPECT_EQ(writer->recover({}, {}).error().retry, Retry::kResume) << loss;
  }
}

TEST_F(Commits, APositionIsNotStoredOverCommitsThatWereLost) {
  start();
  state.writers.front()["a"] = block_cursor(5, 0);
  EXPECT_EQ(sink->store(state, {}).error().retry, Retry::kResume);
}

TEST_F(Commits, ANewerCopyEndsEvenAWriterWhoseRowItRemoved) {
  const auto older = make("", {"key"});
  const auto checkpoint = begin(*older, {{"a", block_cursor(0, 0)}}, 2).writers.front();
  start();
  const Error error =
      older->writer(1)->commit({.previous = checkpoint, .checkpoint = checkpoint}, {}).error();
  EXPECT_EQ(error.retry, Retry::kNever);
  EXPECT_THAT(error.message, HasSubstr("taken over"));
}

}  // namespace
}  // namespace penstock::test
