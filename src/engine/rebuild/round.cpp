#include "engine/rebuild/round.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "base/retry.h"
#include "connector/notes.h"
#include "connector/streams.h"
#include "engine/execute/table_filler.h"
#include "engine/runner.h"
#include "lookup/backfill/backfill.h"

namespace penstock::engine {
namespace {

// How far the live pipeline has filled the table, if it does.
Result<std::optional<FillingProgress>> live_filling(const TableNode& table,
                                                    const SourceNode& source,
                                                    std::stop_token stop) {
  auto progress = TRY(TableFiller::follow(table, source.name, stop));
  if (!progress || progress->is_for_rebuild) return std::nullopt;
  if (progress->definition != table.definition) {
    return fail(
        "what fills it has changed, and the running pipeline still needs its keys as they are",
        fmt::format("give it another {}, so that the rebuild fills a table of its own; or apply "
                    "that change first",
                    table.is_local ? "name" : "backend_entity_name"));
  }
  return progress;
}

std::optional<Cursor> furthest_in(const SinkState& state, const std::string& stream) {
  Checkpoint furthest;
  keep_furthest(furthest, state);
  return furthest.contains(stream) ? std::optional(furthest.at(stream)) : std::nullopt;
}

// The last block that the shadow tables need: that of the live ones, if `emit` allows it.
Result<std::int64_t> goal_in(const Plan& plan, const SourceNode& source, const LiveStates& live,
                             std::stop_token stop) {
  const Emit emit = plan.sinks.front().emit;
  std::int64_t reached = -1;
  std::int64_t final = -1;
  for (const SinkNode& sink : plan.sinks) {
    if (!sink.upstream.contains(source.name)) continue;
    const auto cursor = furthest_in(live.at(sink.name), source.name);
    if (cursor) final = std::max(final, cursor->final_through.unit);
    reached = std::max(
        reached, cursor ? TRY(source.source->surviving(*cursor, stop)).through.unit : INT64_MAX);
  }
  const std::int64_t newest = TRY(source.source->newest_unit(stop));
  const std::int64_t due = emit.newest_due(newest, TRY(source.source->locate({}, stop)).final_unit);
  return std::min({reached, std::max(due, final), source.range.last_unit.value_or(INT64_MAX)});
}

// A table stores its cursor only now and then, but has had all that a sink which checks it has.
Result<Cursor> filled_through(const Plan& plan, const TableNode& table, const SourceNode& source,
                              const FillingProgress& progress, const LiveStates& live,
                              std::stop_token stop) {
  Cursor filled = TRY(source.source->surviving(progress.cursor, stop));
  for (const SinkNode& sink : plan.sinks) {
    const SinkState& state = live.at(sink.name);
    const auto cursor = furthest_in(state, source.name);
    if (progress.earlier_pass || !cursor || !sink.lists.contains(table.name) ||
        find_note(state.notes, note::kList, table.name) != sink.lists.at(table.name)) {
      continue;
    }
    Cursor kept = TRY(source.source->surviving(*cursor, stop));
    if (filled.through < kept.through) filled = std::move(kept);
  }
  return filled;
}

// How far one source is read.
struct Leg {
  std::int64_t goal = -1;
  std::int64_t last = -1;
  std::string hindmost;  // The label of one that keeps it short of its goal.
};

// Also settles who fills each table. `round` is stopped if a reorg leaves one on another fork.
Result<Leg> plan_leg(const Plan& plan, const SourceNode& source, const LiveStates& live,
                     const std::stop_source& round) {
  const std::stop_token stop = round.get_token();
  Leg leg;
  leg.goal = leg.last = TRY(goal_in(plan, source, live, stop));
  for (const TableNode& table : plan.tables) {
    if (!table.upstream.contains(source.name)) continue;
    const auto progress =
        TRY(during(live_filling(table, source, stop), [&] { return table.table->label(); }));
    if (!progress) {
      table.table->fill_for_rebuild();
      continue;
    }
    const Cursor filled = TRY(filled_through(plan, table, source, *progress, live, stop));
    table.table->follow([filled, chain = source.source.get(), round](Position row) -> Result<> {
      if (row <= filled.final_through ||
          row <= TRY(chain->surviving(filled, round.get_token())).through)
        return {};
      std::stop_source(round).request_stop();
      return stopped();
    });
    if (filled.through.unit >= leg.last) continue;
    leg.last = filled.through.unit;
    leg.hindmost = table.table->label();
  }
  return leg;
}

}  // namespace

Result<> check_tables_can_serve(const Plan& plan, const Checkpoint& start, std::stop_token stop) {
  for (const TableNode& table : plan.tables) {
    const auto check = [&]() -> Result<> {
      bool is_filled_anew = false;
      for (const SourceNode& source : plan.sources) {
        if (!table.upstream.contains(source.name)) continue;
        const auto progress = TRY(live_filling(table, source, stop));
        is_filled_anew = !progress;
        if (!progress || progress->origin.through <= start.at(source.name).through) continue;
        return fail(fmt::format("it has the keys from block {} on, and {} now starts earlier",
                                progress->origin.through.unit + 1, source.label()),
                    "apply the earlier start first, and rebuild once the table has caught up");
      }
      const auto absence = TRY(table.table->store().describe_if_missing(stop));
      if (is_filled_anew || !absence) return {};
      return fail(fmt::format("{}, so the new table would lack the rows of its keys", *absence),
                  fmt::format("make it with `penstock table add FILE {} KEY`", table.name));
    };
    TRY(during(check(), [&] { return table.table->label(); }));
  }
  return {};
}

Result<bool> run_round(Plan& plan, const LiveStates& live, const Log& log, std::stop_token stop) {
  std::stop_source ending;
  const std::stop_callback relay(stop, [&] { ending.request_stop(); });
  std::vector<Leg> legs;
  std::map<std::string, std::int64_t> last_blocks;
  for (const SourceNode& source : plan.sources) {
    const Leg& leg = legs.emplace_back(TRY(
        retry(source.label(), log, stop, [&] { return plan_leg(plan, source, live, ending); })));
    last_blocks[source.name] = leg.last;
  }
  for (const TableNode& table : plan.tables) {
    if (lookup::Backfill* backfill = table.table->backfill()) backfill->serve_rebuild(last_blocks);
  }

  std::vector<ScanFilter> ranges;
  for (auto&& [source, leg] : std::views::zip(plan.sources, legs)) {
    ranges.push_back(source.range);
    source.range.last_unit = leg.last;
  }
  auto ran = run_part(plan, log, ending.get_token());
  for (auto&& [source, range] : std::views::zip(plan.sources, ranges)) source.range = range;
  if (stop.stop_requested()) return stopped();
  if (!ran && ran.error().retry == Retry::kStopped) return false;
  TRY(std::move(ran));

  const auto behind =
      std::ranges::find_if(legs, [](const Leg& leg) { return leg.last < leg.goal; });
  if (behind == legs.end()) return true;
  return fail_for_now(
      fmt::format("{} has not reached block {} yet", behind->hindmost, behind->goal),
      "the pipeline that fills it has to run");
}

}  // namespace penstock::engine
