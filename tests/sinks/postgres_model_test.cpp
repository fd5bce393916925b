// Random blocks, forks and restarts of two streams, against a table that is simply recomputed from
// the rows that survive.

#include <algorithm>
#include <cctype>
#include <deque>
#include <functional>
#include <map>
#include <random>

#include <gmock/gmock.h>

#include "engine/write/batcher.h"
#include "sinks/postgres_fixture.h"

namespace penstock::test {
namespace {

constexpr std::int64_t kRejectedLevel = 3;
constexpr std::int64_t kSkippedLevel = 2;

enum class Quirk : std::uint8_t { kNone, kMergesKeys, kTrigger };

struct Mode {
  std::string name;
  std::string yaml;
  // Empty for a table without a key.
  std::function<bool(const SinkRow& incoming, const SinkRow& stored)> replaces;
  bool rejects = false;
  Quirk quirk = Quirk::kNone;

  friend std::ostream& operator<<(std::ostream& out, const Mode& mode) { return out << mode.name; }
};

class Model : public WithSink, public testing::WithParamInterface<Mode> {
 protected:
  struct Writer {
    std::unique_ptr<connector::SinkWriter> writer;
    engine::Batcher batcher;
    std::deque<connector::Commit> due;
  };

  std::int64_t below(std::int64_t limit) {
    return static_cast<std::int64_t>((*random_)() % static_cast<std::uint64_t>(limit));
  }

  void play(std::uint64_t seed, const std::vector<std::string>& streams) {
    random_.emplace(seed);
    rows_.clear();
    at_.clear();
    for (const auto& stream : streams) at_[stream] = block_cursor(-1, -1);
    sql("DROP TABLE IF EXISTS sinks.t");
    if (GetParam().rejects) {
      sql(fmt::format(
          "CREATE TABLE sinks.t (key text {}, level int CHECK (level <> {}), serial int)",
          GetParam().replaces ? "UNIQUE" : "", kRejectedLevel));
    }
    if (GetParam().quirk == Quirk::kMergesKeys) {
      sql("CREATE EXTENSION IF NOT EXISTS citext SCHEMA public; "
          "CREATE TABLE sinks.t (key citext PRIMARY KEY, level int8, serial int8)");
    } else if (GetParam().quirk == Quirk::kTrigger) {
      sql(fmt::format(R"(
          CREATE TABLE sinks.t (key text PRIMARY KEY, level int8, serial int8);
          CREATE OR REPLACE FUNCTION sinks.edit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
              IF TG_OP = 'UPDATE' THEN NEW.serial = NEW.serial + OLD.serial; RETURN NEW; END IF;
              IF NEW.level = {} THEN RETURN NULL; END IF;
              NEW.level = 10 - NEW.level; RETURN NEW; END $$;
          CREATE TRIGGER edit BEFORE INSERT OR UPDATE ON sinks.t
          FOR EACH ROW EXECUTE FUNCTION sinks.edit())",
                      kSkippedLevel));
    }
    restart();
    for (int turn = 0; turn < 50; ++turn) {
      const std::string& stream = streams[below(std::ssize(streams))];
      below(3) == 0 ? fork(stream) : mine(stream);
      // Writers fall behind one another, so they reach a fork at different moments.
      for (Writer& writer : writers_) commit(writer, below(3));
      if (below(4) != 0) continue;
      drain();
      ASSERT_NO_FATAL_FAILURE(compare()) << "turn " << turn;
      if (below(8) == 0) restart();
    }
    for (auto& [stream, cursor] : at_) {
      cursor.final_through = cursor.through;
      for (Writer& writer : writers_)
        writer.due.append_range(writer.batcher.add({}, {stream, cursor}));
    }
    drain();
    compare();
    EXPECT_EQ(sql("TABLE sinks._penstock_journal").size(), 0);
  }

  void restart() {
    using Key = std::vector<std::string>;
    sink_ = make(GetParam().yaml, GetParam().replaces ? Key{"key"} : Key{});
    const connector::SinkState state =
        begin(*sink_, at_, GetParam().quirk == Quirk::kMergesKeys ? 1 : 1 + below(3));
    routing_ = state.routing;
    writers_.clear();
    for (std::size_t i = 0; i < routing_.writers; ++i) {
      writers_.push_back({sink_->writer(i), {{.max_rows = 1 + below(20)}, state.writers[i]}});
    }
  }

  void mine(const std::string& stream) {
    connector::Cursor& cursor = at_.at(stream);
    const std::int64_t first = cursor.through.unit + 1;
    const std::int64_t last = first + below(4);
    const std::int64_t final_block = std::max(cursor.final_through.unit, last - below(16));
    cursor = block_cursor(last, final_block);
    std::vector<SinkRow> rows;
    auto points = std::make_shared<std::vector<connector::Cursor>>();
    for (std::int64_t block = first; block <= last; ++block) {
      points->push_back(block_cursor(block, std::min(block, final_block)));
      for (std::int64_t left = 1 + below(3); left > 0; --left) {
        const auto level = below(12) == 0 ? std::nullopt : std::optional(below(6));
        const char key =
            GetParam().quirk == Quirk::kMergesKeys ? "abcdABCD"[below(8)] : "01234567"[below(8)];
        rows.push_back(
            {stream, block, {key}, level, ++serial_, GetParam().replaces && below(5) == 0});
      }
    }
    rows_.append_range(rows);
    const auto parts = must(routing_.split(sink_batch(rows)));
    for (std::size_t i = 0; i < parts.size(); ++i) {
      std::optional<connector::Rows> part;
      if (parts[i].size() > 0) part = {parts[i], points};
      writers_[i].due.append_range(writers_[i].batcher.add(part, {stream, cursor, below(2) == 0}));
    }
  }

  void fork(const std::string& stream) {
    connector::Cursor& cursor = at_.at(stream);
    cursor.through.unit -= below(cursor.through.unit - cursor.final_through.unit + 1);
    std::erase_if(rows_, [&](const SinkRow& row) {
      return row.stream == stream && row.block > cursor.through.unit;
    });
    for (Writer& writer : writers_) writer.due.push_back(writer.batcher.rewind({stream, cursor}));
  }

  static void commit(Writer& writer, std::int64_t count) {
    for (; count > 0 && !writer.due.empty(); --count, writer.due.pop_front()) {
      must(writer.writer->commit(writer.due.front(), {}));
    }
  }

  void drain() {
    for (Writer& writer : writers_) {
      if (writer.batcher.has_work()) writer.due.push_back(writer.batcher.flush());
      commit(writer, std::ssize(writer.due));
    }
  }

  void compare() {
    const Mode& mode = GetParam();
    std::map<std::string, SinkRow> table;
    std::vector<std::string> rejected;
    for (SinkRow row : rows_) {
      const std::string key = mode.replaces ? std::to_string(std::tolower(row.key.front()))
                                            : std::to_string(row.serial);
      if (mode.quirk == Quirk::kTrigger && !row.deletes && row.level) {
        if (row.level == kSkippedLevel) continue;
        row.level = 10 - *row.level;
      }
      if (row.deletes) {
        table.erase(key);
      } else if (mode.rejects && row.level == kRejectedLevel) {
        rejected.push_back(std::to_string(row.serial));
      } else if (!table.contains(key)) {
        table[key] = row;
      } else if (mode.replaces(row, table.at(key))) {
        row.key = table.at(key).key;
        if (mode.quirk == Quirk::kTrigger) row.serial += table.at(key).serial;
        table[key] = row;
      }
    }
    std::vector<std::string> expected;
    expected.reserve(table.size());
    for (const auto& [key, row] : table) {
      expected.push_back(fmt::format("({},{},{})", row.key,
                                     row.level ? std::to_string(*row.level) : "", row.serial));
    }
    auto actual = column("SELECT t FROM sinks.t");
    std::ranges::sort(expected);
    std::ranges::sort(actual);
    ASSERT_EQ(actual, expected);
    if (!mode.rejects) return;
    ASSERT_EQ(column("SELECT data -> 'serial' FROM sinks._penstock_dead_letters ORDER BY 1"),
              rejected);
  }

  std::optional<std::mt19937_64> random_;
  std::int64_t serial_ = 0;
  std::vector<SinkRow> rows_;  // Those that survive, in the order in which they were sent.
  connector::Checkpoint at_;
  std::unique_ptr<connector::Sink> sink_;
  connector::Routing routing_;
  std::vector<Writer> writers_;
};

TEST_P(Model, TheTableIsWhatTheSurvivingRowsMakeOneByOne) {
  const auto seed = Environment::of_process().get("PENSTOCK_TEST_SEED").value_or("1");
  SCOPED_TRACE("seed " + seed);
  play(std::stoull(seed), {"a", "b"});
  if (!HasFailure()) play(std::stoull(seed), {"a"});
}

bool always(const SinkRow& /*incoming*/, const SinkRow& /*stored*/) { return true; }
bool never(const SinkRow& /*incoming*/, const SinkRow& /*stored*/) { return false; }

bool higher(const SinkRow& incoming, const SinkRow& stored) {
  return incoming.level && stored.level && *incoming.level > *stored.level;
}

bool other_and_later(const SinkRow& incoming, const SinkRow& stored) {
  return incoming.level && stored.level && *incoming.level != *stored.level &&
         incoming.serial >= stored.serial;
}

INSTANTIATE_TEST_SUITE_P(
    Postgres, Model,
    testing::Values(
        Mode{"keyless"}, Mode{"update", "", always}, Mode{"nothing", "on_conflict: nothing", never},
        Mode{"higher", "update_where: {level: '>'}", higher},
        Mode{"other", "update_where: {level: '!=', serial: '>='}", other_and_later},
        Mode{"every_row", "update_where: {level: '>'}\ndeduplicate: false", higher},
        Mode{"dead_letters", "on_error: dead_letter", always, true},
        Mode{"keyless_dead_letters", "on_error: dead_letter", {}, true},
        Mode{"merged", "", always, false, Quirk::kMergesKeys},
        Mode{"merged_nothing", "on_conflict: nothing", never, false, Quirk::kMergesKeys},
        Mode{"merged_higher", "update_where: {level: '>'}", higher, false, Quirk::kMergesKeys},
        Mode{"trigger", "deduplicate: false", always, false, Quirk::kTrigger},
        Mode{"trigger_nothing", "on_conflict: nothing\ndeduplicate: false", never, false,
             Quirk::kTrigger},
        Mode{"trigger_higher", "update_where: {level: '>'}\ndeduplicate: false", higher, false,
             Quirk::kTrigger}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace penstock::test
