#include "trial/standing.h"

#include <algorithm>
#include <ranges>

#include <arrow/record_batch.h>

#include "connector/streams.h"
#include "engine/letters/replay.h"
#include "engine/start/preflight.h"
#include "engine/start/resume.h"

namespace penstock::trial {
namespace {

// Returns the sink's own stored state.
Result<std::optional<SinkState>> look_at(const engine::Plan& plan,
                                         const engine::BoundsBySource& all_bounds,
                                         Standing& standing, std::stop_token stop) {
  const engine::SinkNode& node = *standing.node;
  if (!engine::may_get_orphans(plan, node, all_bounds)) node.sink->expect_only_final_rows();
  auto stored = TRY(node.sink->check(/*clear_state=*/false, stop));
  standing.keeps_position = stored.has_value();
  standing.has_run = stored && has_begun(stored->writers.front());
  if (standing.has_run) {
    standing.has_changed =
        find_note(stored->notes, note::kLineage).value_or(node.lineage) != node.lineage;
    return stored;
  }
  for (ShardPosition& shard : TRY(node.sink->overlapping(stop)).positions) {
    standing.states.push_back(std::move(shard.state));
    standing.has_run = true;
  }
  return stored;
}

Result<> find_rejections(const std::set<std::int64_t>& blocks, Standing& standing,
                         std::stop_token stop) {
  const auto keep = [&](DeadLetterStore&, const DeadLetter& letter, const Checkpoint&) -> Result<> {
    if (blocks.contains(letter.position.unit))
      standing.rejections.try_emplace({letter.stream, letter.position}, letter.reason);
    return {};
  };
  return standing.has_run ? engine::for_each_dead_letter(*standing.node, keep, stop) : Result<>();
}

}  // namespace

const SinkState& Standing::state_for(const std::string& source, std::int64_t block) const {
  const SinkState* chosen = &states.front();
  for (const SinkState& shard : states | std::views::drop(1)) {
    const auto origin = shard.origin.find(source);
    if (origin == shard.origin.end() || origin->second.through.unit >= block) continue;
    if (chosen == &states.front() || chosen->origin.at(source).through < origin->second.through)
      chosen = &shard;
  }
  return *chosen;
}

Result<std::vector<Standing>> find_standings(const engine::Plan& plan,
                                             const engine::BoundsBySource& all_bounds,
                                             const std::set<std::int64_t>& blocks,
                                             std::stop_token stop) {
  TRY(engine::check_state_is_its_own(plan, stop));
  std::vector<Standing> standings;
  std::vector<std::optional<SinkState>> stored;
  for (const engine::SinkNode& node : plan.sinks) {
    Standing& standing = standings.emplace_back(&node);
    auto state = look_at(plan, all_bounds, standing, stop);
    const Result<> looked =
        state ? find_rejections(blocks, standing, stop) : std::unexpected(state.error());
    if (!looked) standing.failure = looked.error();
    stored.push_back(std::move(state).value_or(std::nullopt));
  }
  auto resumed = TRY(engine::resume(plan, all_bounds, stored, Log()));
  for (auto&& [standing, sink] : std::views::zip(standings, resumed))
    standing.states.insert(standing.states.begin(), std::move(sink.state));
  return standings;
}

Cursor cursor_for(const SinkState& state, const std::string& source, const Batch& rows) {
  const auto is_column = [&](const std::string& name) {
    return rows.rows->schema()->GetFieldIndex(name) >= 0;
  };
  std::span<const Checkpoint> writers = state.writers;
  if (rows.size() > 0 && state.routing.writers == writers.size() &&
      std::ranges::all_of(state.routing.key, is_column)) {
    if (const auto parts = state.routing.split(rows.slice(0, 1)))
      writers = writers.subspan(std::ranges::find(*parts, 1, &Batch::size) - parts->begin(), 1);
  }
  Checkpoint hindmost;
  for (const Checkpoint& writer : writers) keep_earliest(hindmost, writer);
  return hindmost.contains(source) ? hindmost.at(source) : state.origin.at(source);
}

lookup::CheckedSource extent_of(const std::vector<Standing>& standings, const std::string& source,
                                const SourceBounds& bounds) {
  Checkpoint origin;
  Checkpoint furthest;
  for (const Standing& standing : standings) {
    if (standing.failure) continue;
    keep_earliest(origin, standing.states.front().origin);
    keep_furthest(furthest, standing.states.front());
  }
  origin.try_emplace(source, bounds.start);
  furthest.try_emplace(source, bounds.start);
  return {bounds.start.identity, origin.at(source).through.unit + 1,
          furthest.at(source).through.unit + 1};
}

}  // namespace penstock::trial
