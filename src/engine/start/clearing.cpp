#include "engine/start/clearing.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "connector/streams.h"
#include "engine/start/resume.h"

namespace penstock::engine {
namespace {

// Starting over is also the remedy for what cannot be read, or is of a chain that was replaced.
template <class T>
Result<T> unless_lasting(Result<T> result, T otherwise) {
  if (!result && result.error().retry == Retry::kNever) return otherwise;
  return result;
}

Cursor final_at(Position position) { return {position, position}; }

// A sink's writers never hold rows of two forks, so the furthest cursor stands for them all.
Result<Checkpoint> surviving_cursors(const Plan& plan, const SinkState& state,
                                     const BoundsBySource& all_bounds, std::stop_token stop) {
  Checkpoint surviving;
  keep_furthest(surviving, state);
  for (auto& [stream, cursor] : surviving) {
    const auto source = std::ranges::find(plan.sources, source_of(stream), &SourceNode::name);
    const auto origin = state.origin.find(source_of(stream));
    // Nothing can tell whether another chain's rows are orphaned.
    if (source == plan.sources.end() || !all_bounds.contains(source->name) || cursor.is_final() ||
        (origin != state.origin.end() &&
         !check_same_stream(stream, origin->second, all_bounds.at(source->name).start))) {
      cursor = final_at(cursor.through);
      continue;
    }
    cursor = TRY(
        unless_lasting(source->source->surviving(cursor, stop), final_at(cursor.final_through)));
    if (cursor.through.unit <= all_bounds.at(source->name).final_unit)
      cursor = final_at(cursor.through);
  }
  return surviving;
}

Clearing from_the_start(const BoundsBySource& all_bounds) {
  Clearing clearing;
  for (const auto& [source, bounds] : all_bounds)
    clearing.starts_after[source] = bounds.start.through;
  return clearing;
}

}  // namespace

Result<Clearing> plan_clearing(const Plan& plan, Sink& sink, const BoundsBySource& all_bounds,
                               std::stop_token stop) {
  Clearing clearing = from_the_start(all_bounds);
  const auto stored = TRY(unless_lasting(sink.check(/*clear_state=*/false, stop), {}));
  if (!stored) return clearing;
  const Checkpoint surviving = TRY(surviving_cursors(plan, *stored, all_bounds, stop));
  const bool is_all_final = std::ranges::all_of(std::views::values(surviving), &Cursor::is_final);
  for (const auto& [stream, cursor] : surviving) {
    clearing.kept_through[stream] = cursor.through;
    if (is_all_final) continue;
    const std::string name = is_cleared(stream) ? stream : new_cleared_stream(stream, surviving);
    if (name != stream) clearing.renamed[stream] = name;
    clearing.cursors[name] = cursor;
  }
  return clearing;
}

Result<std::map<std::string, Clearing>> plan_clearing_of_shards(const Plan& plan,
                                                                const SinkNode& sink,
                                                                const BoundsBySource& all_bounds,
                                                                std::stop_token stop) {
  std::map<std::string, Clearing> clearings;
  for (const ShardPosition& shard :
       TRY(unless_lasting(sink.sink->overlapping(stop), {})).positions) {
    Clearing& clearing = clearings[shard.shard] = from_the_start(all_bounds);
    for (const auto& [stream, cursor] :
         TRY(surviving_cursors(plan, shard.state, all_bounds, stop))) {
      Position& kept = clearing.kept_through[stream] = cursor.through;
      if (cursor.is_final()) continue;
      const SourceNode& source = *std::ranges::find(plan.sources, stream, &SourceNode::name);
      const SourceBounds& bounds = all_bounds.at(stream);
      kept = std::max(cursor.final_through, Position::end_of(bounds.final_unit));
      const Position before = std::max(kept, shard.state.origin.at(stream).through);
      if (before == cursor.through ||
          (bounds.start.through <= before &&
           cursor.through.unit <= source.range.last_unit.value_or(INT64_MAX))) {
        continue;
      }
      return fail(fmt::format("its shards' blocks {} to {} are not final, so they have to be read "
                              "again, but the range of {} leaves some out",
                              before.unit + 1, cursor.through.unit, source.label()),
                  "widen the range, or start over once those blocks are final");
    }
  }
  return clearings;
}

}  // namespace penstock::engine
