// A cache's feed against a real Postgres, while other sessions write.

#include <atomic>
#include <random>
#include <set>
#include <thread>

#include <gmock/gmock.h>
#include <unistd.h>

#include "base/text/text.h"
#include "lookup/cached_keys.h"
#include "lookup/postgres/postgres_store.h"
#include "support/postgres.h"

namespace penstock::lookup {
namespace {

using pg::Sync;
using test::must;

constexpr int kWriters = 4;
constexpr int kKeysPerWriter = 40;

std::string key_of(int writer, int number) {
  return number % 4 == 0 ? fmt::format("Text {} {}", writer, number)
                         : fmt::format("0x{:020x}{:020x}", writer, number);
}

// Every statement adds or removes a key together with its twin, which ends in '!'.
class RandomWriter {
 public:
  RandomWriter(const postgres::Target& target, std::string table, int number, unsigned seed)
      : connection_(target), table_(std::move(table)), number_(number), random_(seed) {}

  // It may leave a transaction open.
  void work() {
    for (int step = 0; step < 8; ++step) {
      const int choice = below(20);
      if (choice < 3) {
        run(is_open_ ? (choice == 0 ? "ROLLBACK" : "COMMIT") : "BEGIN");
        is_open_ = !is_open_;
      } else if (choice < 12) {
        run(insertion());
      } else if (choice < 15) {
        run(fmt::format("DELETE FROM {0} WHERE value IN ('{1}', '{1}!')", table_, any_key()));
      } else if (choice < 18) {
        run(fmt::format(
            "UPDATE {0} SET value = replace(value, '{1}', '{2}') WHERE value IN ('{1}', '{1}!') "
            "AND NOT EXISTS (SELECT FROM {0} WHERE value = '{2}')",
            table_, any_key(), any_key()));
      } else if (is_open_) {
        run("SAVEPOINT s; " + insertion() + (choice == 18 ? "; ROLLBACK TO s" : "; RELEASE s"));
      } else {
        run("BEGIN; SET LOCAL session_replication_role = replica; " + insertion() + "; COMMIT");
      }
    }
  }

  void finish() {
    if (std::exchange(is_open_, false)) run("COMMIT");
  }

 private:
  int below(int bound) { return static_cast<int>(random_() % bound); }
  std::string any_key() { return key_of(number_, below(kKeysPerWriter)); }
  void run(const std::string& statement) { must(connection_.execute(statement, {}, {})); }

  std::string insertion() {
    const std::array times{"clock_timestamp()", "now()", "now()", "'2001-01-01'"};
    return fmt::format("INSERT INTO {0} VALUES ('{1}', {2}), ('{1}!', {2}) ON CONFLICT DO NOTHING",
                       table_, any_key(), times.at(below(4)));
  }

  postgres::Connection connection_;
  std::string table_;
  int number_;
  std::mt19937 random_;
  bool is_open_ = false;
};

class Coherence : public test::WithPostgres {
 protected:
  void SetUp() override {
    WithPostgres::SetUp();
    if (IsSkipped()) return;
    schema = fmt::format("s{}_{}", getpid(),
                         ascii_lower(testing::UnitTest::GetInstance()->current_test_info()->name()))
                 .substr(0, 60);
    table = schema + ".keys";
    sql(
        fmt::format("CREATE SCHEMA {}; CREATE TABLE {} (value text PRIMARY KEY, updated_at "
                    "timestamptz DEFAULT now())",
                    schema, table));
  }

  void follow(Sync sync, bool ignore_case = false) {
    store = pg::make_store({.target = reader.value_or(target),
                            .layout = {{schema, "keys"}, "value", "updated_at", ignore_case},
                            .refresh_interval = std::chrono::milliseconds(0),
                            .sync = sync},
                           {});
    must(store->check({}));
    must(store->open({}));
    feed = store->feed();
    cached_keys.emplace(*store);
    refresh();
    reloads = 0;
  }

  void refresh() {
    ChangeFeed::Update update = must(feed->next(cached_keys->contents(), {}));
    reloads += update.everything ? 1 : 0;
    changes += update.changes.size();
    cached_keys->apply(std::move(update));
  }

  bool equals_table() {
    const KeySet& cached = cached_keys->contents().keys;
    const postgres::Reply rows = sql("SELECT value FROM " + table);
    for (int row = 0; row < rows.size(); ++row) {
      if (!cached.contains(rows.text(row, 0))) return false;
    }
    return std::cmp_equal(cached.size(), rows.size());
  }

  // A poll that a busy machine made slow is followed by a pause.
  bool catches_up(Sync sync) {
    for (int tries = sync == Sync::kTriggers ? 1 : 1500; tries > 0; --tries) {
      refresh();
      if (equals_table()) return true;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    return false;
  }

  void expect_whole_transactions() {
    const KeySet& cached = cached_keys->contents().keys;
    for (int i = 0; i < kWriters * kKeysPerWriter; ++i) {
      const std::string key = key_of(i % kWriters, i / kWriters);
      ASSERT_EQ(cached.contains(key), cached.contains(key + '!')) << key;
    }
  }

  void withstand_writers(Sync sync) {
    const auto seed = static_cast<unsigned>(
        parse_int64(Environment::of_process().get("PENSTOCK_TEST_SEED").value_or("1")).value());
    SCOPED_TRACE(fmt::format("seed {}", seed));
    follow(sync);
    std::deque<RandomWriter> writers;
    for (int i = 0; i < kWriters; ++i)
      writers.emplace_back(target, table, i, (seed * kWriters) + i);
    postgres::Connection truncator(target);

    for (int round = 1; round <= 60; ++round) {
      std::atomic<int> working = kWriters;
      std::vector<std::jthread> threads;
      threads.reserve(kWriters + 1);
      const bool truncates = round % 15 == 0;
      for (RandomWriter& writer : writers) {
        threads.emplace_back([&] {
          writer.work();
          if (truncates) writer.finish();
          --working;
        });
      }
      if (truncates) {
        threads.emplace_back([&] {
          must(truncator.execute(fmt::format("TRUNCATE {0}; INSERT INTO {0} VALUES ('new')", table),
                                 {}, {}));
        });
      }
      while (working > 0) {
        refresh();
        if (sync == Sync::kTriggers) expect_whole_transactions();
      }
      threads.clear();
      ASSERT_TRUE(catches_up(sync)) << "round " << round;
      expect_whole_transactions();
    }
    EXPECT_GT(changes, 0);
    if (sync == Sync::kTriggers) {
      EXPECT_EQ(reloads, 4) << "only a truncation may cost a reload";
    }
  }

  std::string log_table() {
    return std::string(
        sql("SELECT oid::regclass FROM pg_class WHERE relnamespace = $1::regnamespace "
            "AND relkind = 'r' AND relname LIKE '%changes%'",
            {schema})
            .text(0, 0));
  }

  void insert_many(int first, int last) {
    sql(fmt::format("INSERT INTO {} SELECT generate_series({}, {})", table, first, last));
  }

  std::string schema;
  std::string table;
  std::optional<postgres::Target> reader;
  std::unique_ptr<Store> store;
  std::unique_ptr<ChangeFeed> feed;
  std::optional<CachedKeys> cached_keys;
  int reloads = 0;
  std::size_t changes = 0;
};

TEST_F(Coherence, WritersWithTriggers) { withstand_writers(Sync::kTriggers); }

TEST_F(Coherence, WritersWithPolling) { withstand_writers(Sync::kPoll); }

TEST_F(Coherence, ARoleThatMayOnlySelect) {
  sql(
      fmt::format("CREATE ROLE {0} LOGIN PASSWORD 'x'; GRANT USAGE ON SCHEMA {0} TO {0}; "
                  "GRANT SELECT ON {1} TO {0}",
                  schema, table));
  reader = target;
  reader->parameters["user"] = schema;
  reader->parameters["password"] = "x";
  withstand_writers(Sync::kAuto);
}

TEST_F(Coherence, PollingFindsNewRowsWithoutAReload) {
  follow(Sync::kPoll);
  insert_many(1, 5);
  ASSERT_TRUE(catches_up(Sync::kPoll));
  EXPECT_EQ(reloads, 0);
}

TEST_F(Coherence, TheLogStaysBoundedAndAReaderThatFellBehindReloads) {
  follow(Sync::kTriggers);
  for (int first = 0; first < 200'000; first += 10'000) insert_many(first, first + 9999);
  EXPECT_LE(sql("SELECT count(*) FROM " + log_table()).integer(0, 0), 120'010);
  ASSERT_TRUE(catches_up(Sync::kTriggers));
  EXPECT_EQ(reloads, 1);
}

TEST_F(Coherence, PruningCostsAReaderThatKeepsUpNothing) {
  follow(Sync::kTriggers);
  postgres::Connection bystander(target);
  must(bystander.execute("BEGIN; SELECT pg_current_xact_id()", {}, {}));
  for (int first = 0; first < 150'000; first += 25'000) {
    insert_many(first, first + 24'999);
    refresh();
  }
  EXPECT_TRUE(equals_table());
  EXPECT_EQ(reloads, 0);
}

TEST_F(Coherence, SurvivesWhateverBypassesTheTriggers) {
  follow(Sync::kTriggers);
  const std::vector<std::string> upsets{
      "INSERT INTO {0} SELECT generate_series(100, 60000)",
      "ALTER TABLE {0} DISABLE TRIGGER ALL; DELETE FROM {0}; ALTER TABLE {0} ENABLE TRIGGER ALL",
      "INSERT INTO {0} VALUES ('a')",
      R"(ALTER TABLE {0} RENAME value TO v; INSERT INTO {0} VALUES ('r');
         ALTER TABLE {0} RENAME v TO value)",
      R"(ALTER SCHEMA {1} RENAME TO away; DELETE FROM away.keys WHERE value = 'r';
         ALTER SCHEMA away RENAME TO {1})",
      "ALTER TABLE {0} ALTER value TYPE text USING value || 'x'",
      "DROP TABLE {0}; CREATE TABLE {0} (value text); INSERT INTO {0} VALUES ('b')",
      "UPDATE {0} SET value = 'c'"};
  for (const std::string& upset : upsets) {
    sql(fmt::format(fmt::runtime(upset), table, schema));
    EXPECT_TRUE(catches_up(Sync::kAuto)) << upset;
  }
}

TEST_F(Coherence, RemovingTheTriggersLeavesAFeedThatPolls) {
  follow(Sync::kTriggers);
  EXPECT_TRUE(must(store->remove_triggers({})));
  insert_many(1, 5);
  EXPECT_TRUE(catches_up(Sync::kAuto));
  EXPECT_FALSE(must(store->remove_triggers({})));
}

TEST_F(Coherence, IgnoringCaseAKeyStaysWhileAnySpellingDoes) {
  for (const Sync sync : {Sync::kPoll, Sync::kTriggers}) {
    sql(fmt::format("INSERT INTO {} VALUES ('Ab'), ('aB')", table));
    follow(sync, /*ignore_case=*/true);
    sql(fmt::format("DELETE FROM {} WHERE value = 'Ab'", table));
    refresh();
    EXPECT_TRUE(cached_keys->contents().keys.contains("ab"));
    sql("DELETE FROM " + table);
    EXPECT_TRUE(catches_up(sync));
  }
}

}  // namespace
}  // namespace penstock::lookup
