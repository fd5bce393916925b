// Drives the whole engine over a scripted chain and sinks that fail at chosen moments.

#include <gmock/gmock.h>

#include "engine/planner.h"
#include "engine/runner.h"
#include "support/rows.h"

namespace penstock::engine {
namespace {

// Each unit has three rows, whose ids name its fork.
struct Chain {
  std::vector<int> forks;  // By unit.
  std::int64_t units_per_step = 3;
  int reads_until_fault = -1;
  std::atomic<int> readers_opened = 0;

  Cursor cursor(std::int64_t unit) const {
    if (unit < 0) return {};
    return {.through = Position::end_of(unit), .anchor = std::to_string(forks.at(unit))};
  }

  std::vector<test::KeyedRow> rows(const std::string& stream, std::int64_t first,
                                   std::int64_t last) const {
    std::vector<test::KeyedRow> all;
    for (std::int64_t unit = first; unit <= last; ++unit) {
      for (int i = 0; i < 3; ++i) {
        all.push_back({{unit, i}, fmt::format("{}-{}-{}-{}", stream, unit, forks.at(unit), i)});
      }
    }
    return all;
  }
};

class ChainReader final : public Reader {
 public:
  ChainReader(const Chain& chain, std::string stream, const ReadRequest& request)
      : chain_(chain),
        stream_(std::move(stream)),
        at_(request.after.through.unit),
        last_(request.filter.last_unit.value()),
        reads_until_fault_(chain.reads_until_fault) {}

  Result<std::optional<Message>> next(std::stop_token /*stop*/) override {
    if (reads_until_fault_-- == 0) return fail_for_now("the node is away");
    if (std::exchange(owes_progress_, false)) return Progress{stream_, chain_.cursor(at_)};
    if (at_ >= last_) return std::nullopt;
    const std::int64_t first = at_ + 1;
    at_ = std::min(last_, at_ + chain_.units_per_step);
    auto points = std::make_shared<std::vector<Cursor>>();
    for (std::int64_t unit = first; unit <= at_; ++unit) points->push_back(chain_.cursor(unit));
    owes_progress_ = true;
    return Rows{test::keyed_batch(stream_, chain_.rows(stream_, first, at_)), points};
  }

 private:
  const Chain& chain_;
  std::string stream_;
  std::int64_t at_;
  std::int64_t last_;
  int reads_until_fault_;
  bool owes_progress_ = false;
};

class ChainSource final : public Source {
 public:
  ChainSource(Chain& chain, std::string stream) : chain_(chain), stream_(std::move(stream)) {}

  const SourceShape& shape() const override { return shape_; }

  Result<Extent> locate(const ScanFilter& /*filter*/, std::stop_token /*stop*/) override {
    return Extent{{}, std::ssize(chain_.forks) - 1};
  }

  // Forks are numbered in order of birth, so the orphans are the units with a newer one.
  Result<Cursor> surviving(const Cursor& cursor, std::stop_token /*stop*/) override {
    std::int64_t unit = cursor.through.unit;
    while (unit >= 0 && chain_.forks.at(unit) > std::stoi(cursor.anchor)) --unit;
    return chain_.cursor(unit);
  }

  std::unique_ptr<Reader> read(ReadRequest request) override {
    ++chain_.readers_opened;
    return std::make_unique<ChainReader>(chain_, stream_, request);
  }

 private:
  Chain& chain_;
  std::string stream_;
  SourceShape shape_{.schema = test::keyed_schema(), .primary_key = {"id"}, .unit_name = "block"};
};

// A transactional destination that only appends, so that any row sent twice shows.
struct Store {
  struct Row {
    std::string stream;
    Position position;
    std::string id;
  };

  std::mutex mutex;
  SinkState state{.writers = {{}}};
  std::vector<Row> rows;
  int commits_until_crash = -1;
  int commits_until_lost_reply = -1;

  std::vector<std::string> sorted_ids() const {
    std::vector<std::string> ids;
    ids.reserve(rows.size());
    for (const Row& row : rows) ids.push_back(row.id);
    std::ranges::sort(ids);
    return ids;
  }
};

class StoreWriter final : public SinkWriter {
 public:
  StoreWriter(Store& store, std::size_t index) : store_(store), index_(index) {}

  Result<> commit(const Commit& commit, std::stop_token /*stop*/) override {
    const std::scoped_lock lock(store_.mutex);
    if (store_.commits_until_crash == 0) return fail("crashed");
    --store_.commits_until_crash;
    if (commit.rewind) undo(*commit.rewind);
    for (const Batch& batch : commit.batches) {
      for (std::int64_t row = 0; row < batch.size(); ++row) {
        store_.rows.push_back({batch.stream, batch.positions[row], test::id_at(batch, row)});
      }
    }
    store_.state.writers.at(index_) = commit.checkpoint;
    if (store_.commits_until_lost_reply-- == 0) return fail_for_now("the reply was lost");
    return {};
  }

  Result<std::optional<Checkpoint>> recover(std::stop_token /*stop*/) override {
    const std::scoped_lock lock(store_.mutex);
    return store_.state.writers.at(index_);
  }

 private:
  void undo(const Rewind& rewind) {
    std::erase_if(store_.rows, [&](const Store::Row& row) {
      if (row.stream != rewind.stream || row.position <= rewind.cursor.through) return false;
      const Batch alone = test::keyed_batch(row.stream, {{row.position, row.id}});
      return test::must(store_.state.routing.split(alone)).at(index_).size() == 1;
    });
  }

  Store& store_;
  std::size_t index_;
};

class StoreSink final : public Sink {
 public:
  StoreSink(Store& store, std::vector<std::string> key) : store_(store), key_(std::move(key)) {}

  Result<> check(std::stop_token /*stop*/) override { return {}; }
  Result<std::optional<SinkState>> open(bool /*clear_state*/, std::stop_token /*stop*/) override {
    return store_.state;
  }
  Result<> store(const SinkState& state, std::stop_token /*stop*/) override {
    store_.state = state;
    return {};
  }
  std::vector<std::string> key() const override { return key_; }
  std::unique_ptr<SinkWriter> writer(std::size_t index) override {
    return std::make_unique<StoreWriter>(store_, index);
  }

 private:
  Store& store_;
  std::vector<std::string> key_;
};

struct World {
  Chain chain;
  std::map<std::string, Store> stores;

  // Runs a job in which `sinks` can read the sources `a` and `b`, or their union `both`.
  Result<> run_job(const std::string& sinks) {
    const Connectors connectors{
        .sources = {{"chain",
                     {},
                     [&](const NodeContext& node) {
                       return std::make_unique<ChainSource>(chain, node.name);
                     }}},
        .sinks = {{"store", {}, [&](const NodeContext& node, const SinkInput& input) {
                     return std::make_unique<StoreSink>(stores[node.name], input.primary_key);
                   }}}};
    const std::string text =
        "name: test\njob: true\nsources: {a: {type: chain}, b: {type: chain}}\n"
        "transforms:\n"
        "  both: {type: sql, primary_key: id, sql: SELECT * FROM a UNION ALL SELECT * FROM b}\n"
        "sinks:\n" +
        sinks;
    Diagnostics diagnostics;
    const auto plan = make_plan(text, {connectors, Environment()}, diagnostics);
    if (!plan) throw std::runtime_error(diagnostics.render("test", text));
    return run(*plan, {}, Log(), {});
  }

  std::vector<std::string> canonical_ids(const std::vector<std::string>& streams) const {
    std::vector<std::string> ids;
    for (const auto& stream : streams) {
      for (const auto& row : chain.rows(stream, 0, std::ssize(chain.forks) - 1)) {
        ids.push_back(row.id);
      }
    }
    std::ranges::sort(ids);
    return ids;
  }
};

int between(int least, int most) {
  return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
}

std::string random_sink(std::string_view name, std::string_view from) {
  return fmt::format("  {}: {{type: store, from: {}, parallelism: {}, batch_size: {}{}}}\n", name,
                     from, between(1, 4), between(1, 10), between(0, 1) ? ", primary_key: id" : "");
}

TEST(Recovery, EverySinkEndsWithTheCanonicalRowsExactlyOnce) {
  test::for_all(
      [] {
        World world;
        const auto sinks = [](bool with_late) {
          return random_sink("all", "both") + (with_late ? random_sink("late", "a") : "");
        };
        for (int round = 0; round < 6; ++round) {
          auto& forks = world.chain.forks;
          const int orphaned = std::min(between(0, 5), static_cast<int>(forks.size()));
          forks.resize(forks.size() - orphaned);
          forks.resize(forks.size() + orphaned + between(1, 8), round);
          world.chain.units_per_step = between(1, 5);
          for (const auto* name : {"all", "late"}) {
            world.stores[name].commits_until_crash = between(0, 14);
            world.stores[name].commits_until_lost_reply = between(0, 60);
          }
          const auto outcome = world.run_job(sinks(round > 2));
          if (!outcome) RC_ASSERT(outcome.error().message == "crashed");
        }
        for (auto& [name, store] : world.stores) store.commits_until_crash = -1;
        test::must(world.run_job(sinks(true)));
        RC_ASSERT(world.stores["all"].sorted_ids() == world.canonical_ids({"a", "b"}));
        RC_ASSERT(world.stores["late"].sorted_ids() == world.canonical_ids({"a"}));
      },
      60);
}

TEST(Recovery, AFailedReaderIsReopenedWithoutItsUncoveredRows) {
  World world;
  world.chain.forks.resize(9);
  world.chain.reads_until_fault = 3;  // Rows, progress, rows, then the fault.
  test::must(world.run_job("  all: {type: store, from: both}\n"));
  EXPECT_EQ(world.stores["all"].sorted_ids(), world.canonical_ids({"a", "b"}));
  EXPECT_EQ(world.chain.readers_opened, 6);
}

TEST(Recovery, SinksShareAReaderUnlessOneIsFarBehind) {
  const std::string two = "  one: {type: store, from: both}\n  two: {type: store, from: both}\n";
  World world;
  world.chain.units_per_step = 500;
  world.chain.forks.resize(1500);
  test::must(world.run_job(two));
  EXPECT_EQ(world.chain.readers_opened.exchange(0), 2);

  world.chain.forks.resize(1501);
  test::must(world.run_job(two + "  added: {type: store, from: a}\n"));
  EXPECT_EQ(world.chain.readers_opened, 3);
  EXPECT_EQ(world.stores["added"].sorted_ids(), world.canonical_ids({"a"}));
  EXPECT_EQ(world.stores["two"].sorted_ids(), world.canonical_ids({"a", "b"}));
}

}  // namespace
}  // namespace penstock::engine
