#include "engine/clearing.h"

#include <algorithm>
#include <utility>

namespace penstock::engine {
namespace {

// Starting over is also the remedy for what cannot be read or is of another chain.
template <class T>
Result<T> unless_lasting(Result<T> result, T otherwise) {
  if (!result && result.error().retry == Retry::kNever) return otherwise;
  return result;
}

Result<Position> spared_through(const SourceNode& source, const SinkState& stored,
                                const Extent& extent, const ScanFilter& range,
                                std::stop_token stop) {
  Position spared;
  Position limit = Position::end_of(extent.last_unit);
  for (const Checkpoint& writer : stored.writers) {
    const auto found = writer.find(source.name);
    if (found == writer.end() || found->second.final_through == found->second.through) continue;
    const Cursor& cursor = found->second;
    if (!range.last_unit || *range.last_unit > cursor.final_through.unit) {
      limit = std::min(limit, extent.start.through);
    }
    if (limit <= cursor.final_through) continue;
    const Cursor kept = TRY(unless_lasting(source.source->surviving(cursor, stop), Cursor()));
    if (!same_place(kept, cursor)) limit = std::min(limit, kept.through);
    spared = std::max(spared, kept.through);
  }
  return std::min(spared, limit);
}

}  // namespace

Result<Clearing> plan_clearing(const Plan& plan, const SinkNode& sink, const Extents& extents,
                               const Ranges& ranges, const Log& log, std::stop_token stop) {
  Clearing clearing;
  const auto stored = TRY(unless_lasting(sink.sink->check(/*clear_state=*/false, stop), {}));
  for (const SourceNode& source : plan.sources) {
    const Extent& extent = extents.at(source.name);
    clearing.starts_after[source.name] = extent.start.through;
    if (!stored || !stored->origin.contains(source.name) ||
        !check_same_stream(source.name, stored->origin.at(source.name), extent.start)) {
      continue;
    }
    const Position spared = clearing.spared_through[source.name] =
        TRY(spared_through(source, *stored, extent, ranges.at(source.name), stop));
    if (spared.unit <= extent.final_unit) continue;
    log.warn(
        "sink '{}' keeps its rows of {}s {} to {}, which will not be read again. They are not "
        "final yet, and a reorg of them will not be undone",
        sink.name, source.source->shape().unit_name, extent.final_unit + 1, spared.unit);
  }
  return clearing;
}

}  // namespace penstock::engine
