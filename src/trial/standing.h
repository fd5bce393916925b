#pragma once

// Where a pipeline's sinks stand, found out without taking over from a copy that runs.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <vector>

#include "engine/plan/plan.h"
#include "engine/start/sink_notes.h"
#include "lookup/backfill/backfill.h"

namespace penstock::trial {

struct Standing {
  const engine::SinkNode* node;
  std::optional<Error> failure;  // The rest is then unknown.
  bool keeps_position = false;
  bool has_run = false;
  bool has_changed = false;  // What decides its rows, since it last ran.
  // Its own, in which one that has not run stands where it would begin. Then those of its shards.
  std::vector<SinkState> states;
  // The reasons of its dead letters in the blocks that were asked about, by source and position.
  std::map<std::pair<std::string, Position>, std::string> rejections;

  // The one that is responsible for the block.
  const SinkState& state_for(const std::string& source, std::int64_t block) const;
};

// In the order of the plan's sinks.
Result<std::vector<Standing>> find_standings(const engine::Plan& plan,
                                             const engine::BoundsBySource& all_bounds,
                                             const std::set<std::int64_t>& blocks,
                                             std::stop_token stop);

// The cursor of the writer that gets the first of these rows; with none, of the hindmost.
Cursor cursor_for(const SinkState& state, const std::string& source, const Batch& rows);

// What a table with `backfill: true` needs to know of a source.
lookup::CheckedSource extent_of(const std::vector<Standing>& standings, const std::string& source,
                                const SourceBounds& bounds);

}  // namespace penstock::trial
