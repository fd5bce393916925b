#include "engine/resume.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/group/partitions.h"
#include "engine/succession.h"

namespace penstock::engine {
namespace {

// A renamed source looks like a new one, which is read from its start.
Result<> check_for_renamed_source(const SinkNode& node, const Checkpoint& stored,
                                  const std::string& added, const Log& log) {
  const auto still_feeds = [&](const auto& entry) { return node.upstream.contains(entry.first); };
  const auto gone = std::ranges::find_if_not(stored, still_feeds);
  if (gone == stored.end()) return {};
  const Error doubt{
      fmt::format("it has a position in source '{}', which no longer feeds it, and none in '{}'",
                  gone->first, added),
      "positions are stored by source name; if you renamed the source, name it back"};
  if (node.sink->key().empty() && std::ranges::none_of(stored, still_feeds)) {
    return fail(doubt.message + ", and it has no key to stop rows from being doubled",
                doubt.hint + "; if it is another source, run once with --clear-state");
  }
  log.warn("sink '{}': {}", node.name, doubt.describe());
  return {};
}

void report_changed_definitions(const SinkNode& node, const Definitions& stored, bool is_part,
                                const Log& log) {
  std::vector<std::string> changed;
  for (const auto& [name, definition] : node.definitions) {
    const auto before = stored.find(name);
    if (before == stored.end() || before->second != definition) changed.push_back(name);
  }
  if (stored.empty() || (changed.empty() && stored.size() == node.definitions.size())) return;
  if (changed.empty()) changed.push_back(node.from);
  log.warn(
      "sink '{}': '{}' changed since it last ran. The change applies from its stored position on: "
      "rows already written stay as they are, and earlier rows that would now pass are not added. "
      "To have it all written afresh, drop its table {} use --clear-state",
      node.name, fmt::join(changed, "', '"), is_part ? "and" : "or, if it has none,");
}

void log_resumption(const SinkNode& node, const SourceNode& source, const SinkState& state,
                    const Extent& extent, const Log& log) {
  Checkpoint hindmost;
  for (const Checkpoint& writer : state.writers) keep_earliest(hindmost, writer);
  const std::int64_t next = hindmost.at(source.name).through.unit + 1;
  const std::int64_t began = state.origin.at(source.name).through.unit + 1;
  const std::int64_t stated = extent.start.through.unit + 1;
  const auto shards = state.origin.find(end_of_shards_in(source.name));
  const bool follows_shards =
      shards != state.origin.end() && shards->second.through == extent.start.through;
  const std::string& unit = source.source->shape().unit_name;
  log.info("sink '{}' resumes source '{}' at {} {}", node.name, source.name, unit, next);
  if (source.range.first_unit > next) {
    log.warn("sink '{}' will not get {}s {} to {}: the filter of source '{}' now starts later",
             node.name, unit, next, *source.range.first_unit - 1, source.name);
  } else if (!extent.starts_now && stated != began && !follows_shards &&
             !is_partition(*source.source)) {
    log.warn(
        "source '{}' now starts at {} {}, but sink '{}' began at {} and keeps its position; "
        "--clear-state starts over",
        source.name, unit, stated, node.name, began);
  }
}

class Resumption {
 public:
  Resumption(const Extents& extents, const std::vector<std::optional<SinkState>>& stored, Log log)
      : extents_(extents), log_(std::move(log)) {
    for (const auto& state : stored) {
      if (!state) continue;
      keep_earliest(origin_, state->origin);
      keep_furthest(foremost_, *state);
      for (const Checkpoint& writer : state->writers) keep_earliest(hindmost_, writer);
    }
  }

  Result<> place(const SinkNode& node, const std::optional<SinkState>& stored,
                 const SourceNode& source, SinkState& state) const {
    const std::string& stream = source.name;
    const Extent& extent = extents_.at(stream);
    if (state.writers.front().contains(stream)) {
      const Cursor& origin = state.origin.emplace(stream, extent.start).first->second;
      TRY(check_same_stream(stream, origin, extent.start));
      log_resumption(node, source, state, extent, log_);
      return {};
    }

    if (stored) TRY(check_for_renamed_source(node, stored->writers.front(), stream, log_));
    Cursor first = extent.start;
    if (is_partition(*source.source)) {
      // The other sinks' positions say nothing of what this one got from the last owner.
      if (stored && origin_.contains(stream) && origin_.at(stream).through < first.through) {
        log_.warn(
            "sink '{}' has no position, so it starts at the group's offset, {}; --clear-state "
            "starts all sinks over at `starting_offsets`, so empty those without a key first",
            node.name, first.through.unit + 1);
      }
    } else if (!stored && hindmost_.contains(stream)) {
      first = hindmost_.at(stream);
    } else if (const auto present = place_to_join(node, stream)) {
      first = *present;
      TRY(check_same_stream(stream, first, extent.start));
      log_.warn(
          "sink '{}' is new to the pipeline, so it gets only the rows of source '{}' after {} {}; "
          "one with `backfill: true` would get the earlier ones too",
          node.name, stream, source.source->shape().unit_name, first.through.unit);
    } else if (extent.starts_now && origin_.contains(stream)) {
      first = origin_.at(stream);
      TRY(check_same_stream(stream, first, extent.start));
    }
    state.origin[stream] = first;
    for (Checkpoint& writer : state.writers) writer[stream] = first;
    return {};
  }

 private:
  std::optional<Cursor> place_to_join(const SinkNode& node, const std::string& stream) const {
    const auto former = node.sink->joins_after();
    if (!former) return std::nullopt;
    const Checkpoint& present = foremost_.contains(stream) ? foremost_ : *former;
    if (!present.contains(stream)) return std::nullopt;
    return present.at(stream);
  }

  const Extents& extents_;
  Log log_;
  Checkpoint origin_;
  Checkpoint hindmost_;
  Checkpoint foremost_;
};

}  // namespace

Result<> check_same_stream(const std::string& stream, const Cursor& origin, const Cursor& now) {
  if (origin.identity.empty() || now.identity.empty() || origin.identity == now.identity) return {};
  return fail(fmt::format("source '{}' began on {}, and now reads {}", stream, origin.identity,
                          now.identity),
              "check the endpoint; to start over on this one, drop the sinks' tables and use "
              "--clear-state");
}

void keep_earliest(Checkpoint& earliest, const Checkpoint& candidates) {
  for (const auto& [stream, cursor] : candidates) {
    const auto [kept, added] = earliest.emplace(stream, cursor);
    if (cursor.through < kept->second.through) kept->second = cursor;
  }
}

void keep_furthest(Checkpoint& furthest, const SinkState& state) {
  for (const Checkpoint& writer : state.writers) {
    for (auto [stream, cursor] : writer) {
      if (state.origin.contains(stream)) cursor.identity = state.origin.at(stream).identity;
      const auto [kept, added] = furthest.emplace(stream, cursor);
      if (kept->second.through < cursor.through) kept->second = cursor;
    }
  }
}

Result<std::vector<ActiveSink>> resume(const Plan& plan, const Extents& extents,
                                       const std::vector<std::optional<SinkState>>& stored,
                                       const Log& log) {
  const Resumption resumption(extents, stored, log);
  std::vector<ActiveSink> sinks;
  for (std::size_t i = 0; i < stored.size(); ++i) {
    const SinkNode& node = plan.sinks[i];
    SinkState state = stored[i].value_or(SinkState{.writers = {{}}});
    if (!state.writers.front().empty()) {
      report_changed_definitions(node, state.definitions,
                                 is_partition(*plan.sources.front().source), log);
    }
    state.definitions = node.definitions;
    for (const SourceNode& source : plan.sources) {
      if (!node.upstream.contains(source.name)) continue;
      TRY(during(resumption.place(node, stored[i], source, state),
                 [&] { return fmt::format("sink '{}'", node.name); }));
    }
    sinks.push_back({&node, std::move(state)});
  }
  return sinks;
}

}  // namespace penstock::engine
