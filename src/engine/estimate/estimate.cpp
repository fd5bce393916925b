#include "engine/estimate/estimate.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "engine/estimate/sampler.h"
#include "engine/execute/pacer.h"
#include "engine/history/rules.h"
#include "engine/plan/pushdown.h"
#include "lookup/backfill/backfill.h"

namespace penstock::engine {
namespace {

using enum Amounts::Kind;

// Sampling takes five stretches, so a range of no more is read whole.
constexpr double kStretchesReadWhole = 5;
// A key that is missed takes all its later rows with it, so a factory is worth more.
constexpr double kStretchesForKeys = 20;
constexpr std::int64_t kBlocksForLatest = 1000;
// Of rows in memory. A nearby Postgres takes about 250,000 transfers a second with one writer.
constexpr double kAssumedBytesPerSecond = 100e6;

class Estimator {
 public:
  Estimator(const Plan& plan, DryRun& run, Log log, std::stop_token stop)
      : plan_(plan), run_(run), log_(std::move(log)), stop_(std::move(stop)) {}

  Result<Estimate> estimate() && {
    for (const SourceNode& source : plan_.sources) {
      if (const auto* observed = dynamic_cast<const ObservedSource*>(source.source.get())) {
        TRY(during(add_source(source, *observed), [&] { return source.label(); }));
      } else {
        note(fmt::format("{} reads no chain, and is left out", source.label()));
      }
    }
    add_writing();
    add_waiting();
    return std::move(estimate_);
  }

 private:
  // The newest blocks are read one by one, at other rates.
  struct Blocks {
    std::int64_t first = 0;
    std::int64_t last_final = -1;
    std::int64_t last = -1;
    Emit emit;  // A reader that trails the head proves its newest blocks one by one too.

    double count() const {
      return static_cast<double>(std::max<std::int64_t>(last - first + 1, 0));
    }
  };

  struct Reading {
    Amounts expected;
    double sampled_blocks = 0;
  };

  void note(std::string text) { estimate_.notes.push_back(std::move(text)); }

  Result<Blocks> blocks_of(const SourceNode& source) {
    const SourceBounds bounds = TRY(source.source->locate(source.range, stop_));
    TRY(source.source->check(all_required_rows(plan_, source), log_, stop_));
    Blocks blocks{
        .first = bounds.start.through.unit + 1,
        .last = std::min(bounds.last_unit, source.range.last_unit.value_or(bounds.last_unit))};
    if (bounds.starts_now) {
      blocks.first = std::max<std::int64_t>(blocks.last - kBlocksForLatest + 1, 0);
      note(fmt::format("{} starts at latest, so its figures are those of the newest {} blocks",
                       source.label(), blocks.count()));
    } else if (source.range.last_unit > bounds.last_unit || blocks.first > bounds.last_unit + 1) {
      note(fmt::format("the chain of {} is only at block {}, and later blocks are left out",
                       source.label(), bounds.last_unit));
    }
    blocks.last_final = std::min(std::max(bounds.final_unit, blocks.first - 1), blocks.last);
    return blocks;
  }

  // `takers` are the nodes whose rows are wanted, and `nodes` all that are run and counted.
  Result<Reading> read(const SourceNode& source, const ObservedSource& observed,
                       const std::set<std::string>& takers, std::set<std::string> nodes,
                       const Blocks& blocks, double most_stretches) {
    Sampler sampler(run_, source, observed, std::move(nodes), TRY(run_.wanted_by(source, takers)),
                    blocks.emit, log_, stop_);
    Amounts expected = TRY(sampler.estimate(blocks.first, blocks.last_final, most_stretches));
    expected.add(TRY(sampler.estimate(std::max(blocks.first, blocks.last_final + 1), blocks.last,
                                      kStretchesReadWhole)));
    estimate_.sampled.add(sampler.sampled());
    return Reading{std::move(expected), sampler.sampled().total(kBlocks)};
  }

  // A table whose keys narrow what the node is asked for is filled first, as it is in a run.
  Result<Amounts> fill_ahead(const SourceNode& source, const ObservedSource& observed,
                             const Blocks& blocks, std::set<std::string>& filled) {
    const auto pushed = all_required_rows(plan_, source).tables();
    Amounts expected;
    for (const TransformNode& query : plan_.transforms) {
      const auto table = std::ranges::find(plan_.tables, query.name, &TableNode::name);
      if (table == plan_.tables.end() || !table->upstream.contains(source.name) ||
          !pushed.contains(table->name)) {
        continue;
      }
      std::set<std::string> nodes = table->upstream;
      nodes.insert(table->name);
      const Reading reading =
          TRY(read(source, observed, {table->name}, std::move(nodes), blocks, kStretchesForKeys));
      expected.add(reading.expected);
      filled.insert(table->name);
      if (reading.sampled_blocks < blocks.count()) note_missed_keys(*table);
    }
    return expected;
  }

  void note_missed_keys(const TableNode& table) {
    note(
        fmt::format("{} has only the keys of the sampled blocks, so the rows that depend on it "
                    "may be far off",
                    table.table->label()));
  }

  // Of the keys that are listed now, before `blocks`.
  Result<Amounts> history(const SourceNode& source, const ObservedSource& observed,
                          const Blocks& blocks) {
    const std::int64_t last = std::min(blocks.first - 1, blocks.last);
    Blocks past{.first = last + 1, .last_final = last, .last = last};
    std::set<std::string> takers;
    std::set<std::string> nodes;
    for (const SinkNode& sink : plan_.sinks) {
      for (const TableNode* node : history_tables(plan_, sink, &source)) {
        const std::int64_t first = node->table->backfill()->settings().from.value_or(last + 1);
        if (first > last) continue;
        past.first = std::min(past.first, first);
        takers.insert(sink.from);
        nodes.insert(sink.name);
        nodes.insert_range(sink.upstream);
      }
    }
    if (takers.empty()) return Amounts();
    note(fmt::format("the figures of {} include the history of the listed keys from block {} on",
                     source.label(), past.first));
    return TRY(read(source, observed, takers, std::move(nodes), past, kStretchesReadWhole))
        .expected;
  }

  Result<> add_source(const SourceNode& source, const ObservedSource& observed) {
    const Blocks blocks = TRY(blocks_of(source));
    std::set<std::string> filled;
    Amounts expected = TRY(fill_ahead(source, observed, blocks, filled));
    // Sinks that differ in `emit` or pace have readers of their own. Tables are filled at the head.
    using Names = std::set<std::string>;
    std::map<std::pair<Emit, Names>, std::pair<Names, Names>> readers;
    const auto add_taker = [&](Emit emit, const auto& node, const std::string& input) {
      if (!node.upstream.contains(source.name)) return;
      auto& [takers, nodes] = readers[{emit, node.paced_by}];
      takers.insert(input);
      nodes.insert(node.name);
      nodes.insert_range(node.upstream);
    };
    for (const SinkNode& sink : plan_.sinks) add_taker(sink.emit, sink, sink.from);
    for (const TableNode& table : plan_.tables) {
      if (!filled.contains(table.name)) add_taker({}, table, table.name);
    }
    double sampled_blocks = blocks.count();
    for (const auto& [kind, names] : readers) {
      const Emit emit = kind.first;
      Blocks due = blocks;
      const std::int64_t newest_due = source.source->newest_unit_seen(emit).value_or(due.last);
      if (!plan_.job || !source.range.last_unit) due.last = std::min(due.last, newest_due);
      if (due.last <= newest_due) due.emit = emit;
      due.last_final = std::min(due.last_final, due.last);
      const Reading reading =
          TRY(read(source, observed, names.first, names.second, due, kStretchesReadWhole));
      expected.add(reading.expected);
      if (reading.sampled_blocks >= due.count()) continue;
      sampled_blocks = std::min(sampled_blocks, reading.sampled_blocks);
      for (const TableNode& table : plan_.tables) {
        if (names.first.contains(table.name)) note_missed_keys(table);
      }
    }
    expected.add(TRY(history(source, observed, blocks)));
    estimate_.ranges.emplace_back(source.name, blocks.first, blocks.last,
                                  std::llround(sampled_blocks));
    estimate_.expected.add(expected);
    // Sources are read side by side.
    estimate_.reading_seconds = std::max(estimate_.reading_seconds, expected.total(kSeconds));
    return {};
  }

  void add_writing() {
    for (const SinkNode& sink : plan_.sinks) {
      if (sink.type == "blackhole") continue;
      estimate_.writing_seconds += estimate_.expected.of(kRowBytes, sink.name) /
                                   kAssumedBytesPerSecond /
                                   std::sqrt(static_cast<double>(sink.writers));
    }
    // They overlap, but share the processor.
    estimate_.seconds = std::hypot(estimate_.reading_seconds, estimate_.writing_seconds);
  }

  void add_waiting() {
    for (const TransformNode& node : plan_.transforms) {
      if (!node.pacer) continue;
      const double rows = estimate_.expected.of(kRows, node.name);
      const auto [most_rows, interval] = node.pacer->pace();
      const double seconds =
          rows / static_cast<double>(most_rows) * std::chrono::duration<double>(interval).count();
      if (seconds > estimate_.seconds) note(node.label() + " sets the time");
      estimate_.seconds = std::max(estimate_.seconds, seconds);
      if (!node.transform->traits().is_remote) continue;
      note(
          fmt::format("{} would send about {:.0f} rows; it is not asked here, so its time is left "
                      "out, and the columns that it adds count as NULL",
                      node.label(), rows));
    }
  }

  const Plan& plan_;
  DryRun& run_;
  Log log_;
  std::stop_token stop_;
  Estimate estimate_;
};

}  // namespace

Result<Estimate> estimate_run(const Plan& plan, const Log& log, std::stop_token stop) {
  DryRun run = TRY(DryRun::open(plan, stop));
  return Estimator(plan, run, log, std::move(stop)).estimate();
}

}  // namespace penstock::engine
