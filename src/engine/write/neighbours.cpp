#include "engine/write/neighbours.h"

#include <algorithm>
#include <utility>

#include "connector/streams.h"
#include "engine/start/adoption.h"
#include "engine/start/resume.h"

namespace penstock::engine {

Neighbours::Neighbours(const Plan& plan, const BoundsBySource& all_bounds,
                       std::span<const CheckedSink> sinks, Log log)
    : log_(std::move(log)) {
  for (const CheckedSink& sink : sinks) {
    if (!sink.may_undo_for_others(plan)) continue;
    for (const StoredSink& other : sink.survey.sinks) {
      if (other.writes != StoredSink::Writes::kHere || !other.shard.empty() ||
          is_in_file(other, sink, plan, sinks)) {
        continue;
      }
      Checkpoint furthest;
      keep_furthest(furthest, other.state);
      for (const auto& [stream, cursor] : furthest) {
        const auto origin = other.state.origin.find(source_of(stream));
        if (cursor.is_final() || origin == other.state.origin.end()) continue;
        const auto source = std::ranges::find_if(plan.sources, [&](const SourceNode& each) {
          return each.source->shape().has_blocks &&
                 all_bounds.at(each.name).start.identity == origin->second.identity;
        });
        if (source == plan.sources.end()) continue;
        all_.push_back(
            {sink.node, sink.node->sink->for_shard({}), &*source, other, stream, cursor});
      }
    }
  }
}

Result<> Neighbours::review(const SinkNode& sink, std::stop_token stop) {
  for (auto next = all_.begin(); next != all_.end();) {
    const bool stays = next->of != &sink || TRY(review(*next, stop));
    next = stays ? next + 1 : all_.erase(next);
  }
  return {};
}

Result<bool> Neighbours::review(Neighbour& neighbour, std::stop_token stop) const {
  auto& [of, table, source, stored, stream, cursor] = neighbour;
  // What is wrong with the source is for its readers to report.
  const auto kept = surviving_now(*source->source, cursor, stop);
  if (!kept) return kept.error().retry != Retry::kNever;
  if (kept->through < cursor.through) {
    // Without a block in common above the final one, it may be of another chain with the same id.
    if (kept->through.unit <= std::max<std::int64_t>(0, cursor.final_through.unit)) {
      log_.warn(
          "{}: block {}, which sink '{}' of pipeline '{}' wrote there last, is not on this chain; "
          "run that sink again to undo any orphans",
          of->label(), cursor.through.unit, stored.sink, stored.pipeline);
      return false;
    }
    if (!TRY(table->rewind_other(stored, cursor, {stream, *kept}, stop))) return false;
    log_.info("{}: undid the orphans after block {} that sink '{}' of pipeline '{}' had left there",
              of->label(), kept->through.unit, stored.sink, stored.pipeline);
  }
  cursor = *kept;
  return !cursor.is_final();
}

}  // namespace penstock::engine
