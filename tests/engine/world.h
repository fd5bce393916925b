#pragma once

// A scripted chain, and sinks that fail at chosen moments, around the whole engine.

#include <atomic>
#include <mutex>

#include "engine/plan/planner.h"
#include "engine/runner.h"
#include "support/rows.h"
#include "support/temporary_folder.h"
#include "transforms/sql/sql_transform.h"

namespace penstock::engine::scripted {

// Each unit has three rows, whose ids name its fork.
struct Chain {
  std::vector<int> forks;  // By unit.
  std::int64_t units_per_step = 3;
  int reads_until_fault = -1;
  std::int64_t final_unit = -1;
  bool has_blocks = true;
  std::function<void()> on_next_reader;
  std::atomic<int> readers_opened = 0;

  Cursor cursor(std::int64_t unit) const {
    if (unit < 0) return {};
    return {Position::end_of(unit), Position::end_of(std::min(unit, final_unit)),
            std::to_string(forks.at(unit))};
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
  ChainSource(Chain& chain, std::string stream) : chain_(chain), stream_(std::move(stream)) {
    shape_.has_blocks = chain.has_blocks;
  }

  const SourceShape& shape() const override { return shape_; }

  Result<SourceBounds> locate(const ScanFilter& /*filter*/, std::stop_token /*stop*/) override {
    return SourceBounds{{}, std::ssize(chain_.forks) - 1};
  }

  // Forks are numbered in order of birth, so the orphans are the units with a newer one.
  Result<Cursor> surviving(const Cursor& cursor, std::stop_token /*stop*/) override {
    std::int64_t unit = cursor.through.unit;
    while (unit >= 0 && chain_.forks.at(unit) > std::stoi(cursor.anchor)) --unit;
    return chain_.cursor(unit);
  }

  std::unique_ptr<Reader> read(ReadRequest request) override {
    ++chain_.readers_opened;
    if (chain_.on_next_reader) std::exchange(chain_.on_next_reader, {})();
    return std::make_unique<ChainReader>(chain_, stream_, request);
  }

 private:
  Chain& chain_;
  std::string stream_;
  SourceShape shape_{.schema = test::keyed_schema(),
                     .primary_key = {"id"},
                     .hash_columns = {"id"},
                     .unit_name = "block"};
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
  // Then it goes back to how it was when it was opened.
  int commits_until_failover = -1;
  std::vector<Row> rows_at_open;
  SinkState state_at_open;
  bool has_failed_over = false;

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
    if (store_.commits_until_failover-- == 0) {
      store_.rows = store_.rows_at_open;
      store_.state = store_.state_at_open;
      store_.has_failed_over = true;
    }
    if (store_.has_failed_over) return std::unexpected(Error{"lost", "", Retry::kResume});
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

  Result<bool> recover(const Commit& commit, std::stop_token /*stop*/) override {
    const std::scoped_lock lock(store_.mutex);
    return store_.state.writers.at(index_) == commit.checkpoint;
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

  Result<std::optional<SinkState>> check(bool /*clear_state*/, std::stop_token /*stop*/) override {
    return store_.state;
  }
  Result<std::optional<SinkState>> open(const std::optional<Clearing>& /*clearing*/,
                                        std::stop_token /*stop*/) override {
    store_.rows_at_open = store_.rows;
    store_.state_at_open = store_.state;
    store_.has_failed_over = false;
    return store_.state;
  }
  Result<> store(const SinkState& state, std::stop_token /*stop*/) override {
    store_.state = state;
    return {};
  }
  std::unique_ptr<Sink> for_shard(const Shard& /*shard*/) const override {
    return std::make_unique<StoreSink>(store_, key_);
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
  std::vector<TransformType> transform_types;  // Besides `sql`.
  std::vector<SinkType> sink_types;            // Besides `store`.
  test::TemporaryFolder home;

  // Orphans some of the units that are not final, and adds others.
  void grow(int orphaned, int added) {
    auto& forks = chain.forks;
    const std::int64_t kept = std::max(std::ssize(forks) - orphaned, chain.final_unit + 1);
    const std::size_t size = forks.size() + added;
    forks.resize(kept);
    forks.resize(size, ++newest_fork);
  }
  int newest_fork = 0;

  // Runs a job in which `sinks` can read the sources `a` and `b`, or their union `both`.
  Result<> run_job(const std::string& sinks) {
    return run_file(
        "sources: {a: {type: chain}, b: {type: chain}}\n"
        "transforms:\n"
        "  both: {type: sql, primary_key: id, sql: SELECT * FROM a UNION ALL SELECT * FROM b}\n"
        "sinks:\n" +
        sinks);
  }

  Result<> run_file(const std::string& nodes) { return run(plan_of(nodes), {}, Log(), {}); }

  Plan plan_of(const std::string& nodes) {
    Connectors connectors{
        .sources = {{"chain",
                     {},
                     [&](const NodeContext& node) {
                       return std::make_unique<ChainSource>(chain, node.name);
                     }}},
        .transforms = {transforms::sql_transform()},
        .sinks = {{"store", {}, [&](const NodeContext& node, const SinkInput& input) {
                     return std::make_unique<StoreSink>(stores[node.name], input.primary_key);
                   }}}};
    connectors.transforms.append_range(transform_types);
    connectors.sinks.append_range(sink_types);
    const std::string text = "name: test\njob: true\n" + nodes;
    const Environment environment({{"PENSTOCK_HOME", home.path().string()}});
    Diagnostics diagnostics;
    auto plan = make_plan(text, {connectors, environment}, diagnostics);
    if (!plan) throw std::runtime_error(diagnostics.render("test", text));
    return *std::move(plan);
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

inline int between(int least, int most) {
  return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
}

}  // namespace penstock::engine::scripted
