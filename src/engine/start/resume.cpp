#include "engine/start/resume.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "connector/partitions.h"
#include "connector/streams.h"

namespace penstock::engine {
namespace {

Checkpoint hindmost_of(const SinkState& state) {
  Checkpoint hindmost;
  for (const Checkpoint& writer : state.writers) keep_earliest(hindmost, writer);
  return hindmost;
}

void report_changes(const Plan& plan, const SinkNode& node, const SinkState& stored,
                    const Log& log) {
  if (stored.definitions.empty() || find_note(stored.notes, note::kLineage) == node.lineage) return;
  std::vector<std::string> changed;
  for (const auto& [name, definition] : node.definitions) {
    const auto before = stored.definitions.find(name);
    if (before == stored.definitions.end() || before->second != definition) changed.push_back(name);
  }
  for (const auto& [name, place] : node.lists) {
    if (find_note(stored.notes, note::kList, name).value_or(place) != place)
      changed.push_back(name);
  }
  if (changed.empty() && stored.definitions.size() == node.definitions.size()) return;
  if (changed.empty()) changed.push_back(node.from);

  const Checkpoint hindmost = hindmost_of(stored);
  std::vector<std::string> places;
  for (const SourceNode& source : plan.sources) {
    if (!node.upstream.contains(source.name) || !hindmost.contains(source.name)) continue;
    places.push_back(fmt::format(" from {} {} of '{}'", source.source->shape().unit_name,
                                 hindmost.at(source.name).through.unit + 1, source.name));
  }
  log.warn(
      "{}: '{}' changed since it last ran. The change applies{} on: rows already written stay as "
      "they are, and earlier rows that would now pass are not added. To have it all written "
      "afresh, use `penstock rebuild` for a Postgres table, or --clear-state, which gives every "
      "sink all its rows again",
      node.label(), fmt::join(changed, "', '"),
      places.empty() ? " from now" : fmt::to_string(fmt::join(places, " and")));
}

void report_changed_start(const SinkNode& node, const SourceNode& source, const SinkState& state,
                          const SourceBounds& bounds, const Log& log) {
  const std::int64_t next = hindmost_of(state).at(source.name).through.unit + 1;
  const std::int64_t began = state.origin.at(source.name).through.unit + 1;
  const std::int64_t stated = bounds.start.through.unit + 1;
  const auto shards = state.origin.find(end_of_shards_in(source.name));
  const bool follows_shards =
      shards != state.origin.end() && shards->second.through == bounds.start.through;
  const std::string& unit = source.source->shape().unit_name;
  if (source.range.first_unit > next) {
    log.warn("sink '{}' will not get {}s {} to {}: the filter of source '{}' now starts later",
             node.name, unit, next, *source.range.first_unit - 1, source.name);
  } else if (!bounds.starts_now && stated != std::max(began, source.range.first_unit.value_or(0)) &&
             !follows_shards && !is_partition(*source.source)) {
    log.warn(
        "source '{}' now starts at {} {}, but sink '{}' began at {} and keeps its position; "
        "--clear-state starts over",
        source.name, unit, stated, node.name, began);
  }
}

class Resumption {
 public:
  Resumption(const Plan& plan, const BoundsBySource& all_bounds,
             const std::vector<std::optional<SinkState>>& stored, Log log)
      : all_bounds_(all_bounds), log_(std::move(log)) {
    for (const auto& [node, state] : std::views::zip(plan.sinks, stored)) {
      if (!state) continue;
      for (const std::string& name : node.upstream) stored_emits_.emplace(name, node.emit);
      keep_earliest(origin_, state->origin);
      keep_furthest(foremost_, *state);
      for (const Checkpoint& writer : state->writers) keep_earliest(hindmost_, writer);
    }
  }

  Result<> place(const SinkNode& node, const std::optional<SinkState>& stored,
                 const SourceNode& source, SinkState& state) const {
    const std::string& stream = source.name;
    const SourceBounds& bounds = all_bounds_.at(stream);
    if (state.writers.front().contains(stream)) {
      const Cursor& origin = state.origin.emplace(stream, bounds.start).first->second;
      TRY(check_same_stream(stream, origin, bounds.start));
      report_changed_start(node, source, state, bounds, log_);
      return {};
    }

    Cursor first = bounds.start;
    if (is_partition(*source.source)) {
      // The other sinks' positions say nothing of what this one got from the last owner.
      if (stored && find_note(stored->notes, note::kEmptied) && stored->origin.contains(stream)) {
        first = stored->origin.at(stream);
        TRY(check_same_stream(stream, first, bounds.start));
      } else if (stored && origin_.contains(stream) && origin_.at(stream).through < first.through) {
        log_.warn(
            "sink '{}' is new to the pipeline, so it starts at the group's offset, {}; "
            "--clear-state starts all sinks over at `starting_offsets`",
            node.name, first.through.unit + 1);
      }
    } else if (!stored && hindmost_.contains(stream)) {
      first = place_without_position(node, stream);
    } else if (const auto present = place_to_join(node, stream)) {
      first = *present;
      TRY(check_same_stream(stream, first, bounds.start));
      log_.warn(
          "sink '{}' is new to the pipeline, so it gets only the rows of source '{}' after {} {}; "
          "one with `backfill: true` would get the earlier ones too",
          node.name, stream, source.source->shape().unit_name, first.through.unit);
    } else if (bounds.starts_now && origin_.contains(stream)) {
      first = origin_.at(stream);
      TRY(check_same_stream(stream, first, bounds.start));
    }
    for (Checkpoint& writer : state.writers) writer[stream] = first;
    // Only a sink that stores nothing goes on with the history of another.
    first.history.clear();
    state.origin[stream] = first;
    return {};
  }

 private:
  // If no other sink waits as it does, it may repeat rows, but skips none.
  Cursor place_without_position(const SinkNode& node, const std::string& stream) const {
    const Cursor& hindmost = hindmost_.at(stream);
    Cursor due = due_at(foremost_.at(stream), node, stream);
    if (stored_emits_.contains({stream, node.emit}) || hindmost.through <= due.through)
      return hindmost;
    due.history = hindmost.history;
    return due;
  }

  std::optional<Cursor> place_to_join(const SinkNode& node, const std::string& stream) const {
    const auto former = node.sink->joins_after();
    if (!former) return std::nullopt;
    const Checkpoint& present = foremost_.contains(stream) ? foremost_ : *former;
    if (!present.contains(stream)) return std::nullopt;
    return due_at(present.at(stream), node, stream);
  }

  // The rows that the others have, and that it would still be waiting for, are new to it.
  Cursor due_at(const Cursor& reached, const SinkNode& node, const std::string& stream) const {
    if (!node.emit.is_delayed()) return reached;
    const Position due =
        Position::end_of(node.emit.newest_due(reached.through.unit, reached.final_through.unit));
    if (origin_.contains(stream) && due <= origin_.at(stream).through) return origin_.at(stream);
    return Cursor{.through = due, .final_through = std::min(due, reached.final_through)};
  }

  const BoundsBySource& all_bounds_;
  Log log_;
  Checkpoint origin_;
  Checkpoint hindmost_;
  Checkpoint foremost_;
  std::set<std::pair<std::string, Emit>> stored_emits_;
};

}  // namespace

Result<> check_same_stream(const std::string& stream, const Cursor& origin, const Cursor& now) {
  if (origin.identity.empty() || now.identity.empty() || origin.identity == now.identity) return {};
  return fail(fmt::format("source '{}' began on {}, and now reads {}", stream, origin.identity,
                          now.identity),
              "check the endpoint; to start over on this one, drop the sinks' tables and use "
              "--clear-state");
}

// Finality is read first, so that it is known of the fork that is then found to stand.
Result<Cursor> surviving_now(Source& source, const Cursor& cursor, std::stop_token stop) {
  const std::int64_t final_unit = TRY(source.locate({}, stop)).final_unit;
  Cursor kept = TRY(source.surviving(cursor, stop));
  if (kept.through.unit <= final_unit) kept.final_through = kept.through;
  return kept;
}

Result<std::vector<ActiveSink>> resume(const Plan& plan, const BoundsBySource& all_bounds,
                                       const std::vector<std::optional<SinkState>>& stored,
                                       const Log& log) {
  const Resumption resumption(plan, all_bounds, stored, log);
  std::vector<ActiveSink> sinks;
  for (std::size_t i = 0; i < stored.size(); ++i) {
    const SinkNode& node = plan.sinks[i];
    SinkState state = stored[i].value_or(SinkState{.writers = {{}}});
    if (has_begun(state.writers.front())) report_changes(plan, node, state, log);
    state.definitions = node.definitions;
    state.notes = notes_of(plan, node, all_bounds);
    for (const SourceNode& source : plan.sources) {
      if (!node.upstream.contains(source.name)) continue;
      TRY(during(resumption.place(node, stored[i], source, state), [&] { return node.label(); }));
    }
    sinks.push_back({&node, std::move(state)});
  }
  return sinks;
}

void log_resumption(const Plan& plan, std::span<const ActiveSink> sinks,
                    const std::vector<std::optional<SinkState>>& stored, const Log& log) {
  for (const auto& [sink, before] : std::views::zip(sinks, stored)) {
    for (const SourceNode& source : plan.sources) {
      if (!sink.node->upstream.contains(source.name) || !before ||
          !before->writers.front().contains(source.name)) {
        continue;
      }
      log.info("{} resumes {} at {} {}", sink.node->label(), source.label(),
               source.source->shape().unit_name,
               hindmost_of(*before).at(source.name).through.unit + 1);
    }
  }
}

}  // namespace penstock::engine
