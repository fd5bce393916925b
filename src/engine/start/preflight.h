#pragma once

// What is found out about a pipeline's sinks before anything is written, so that a start which
// would leave a table wrong is refused with nothing changed.

#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "base/log.h"
#include "engine/plan/plan.h"
#include "engine/start/sink_notes.h"

namespace penstock::engine {

struct CheckedSink {
  const SinkNode* node;
  std::optional<SinkState> state;  // What `open` will return.
  Survey survey;
  std::optional<Adoption> adoption;
  std::optional<ShardMerge> merge;
  std::map<std::string, Clearing> shard_clearings;  // By shard.

  // Those of the survey that hold this sink's rows, under its own names or ones that it adopts.
  std::vector<const StoredSink*> own_positions(const Plan& plan) const;
  // Whether a row that is read twice is stored twice.
  bool doubles_rows() const;
  // Whether it may undo another sink's orphans. It may not where one of its own rows could have an
  // orphan's key, and would go with it.
  bool may_undo_for_others(const Plan& plan) const;
};

Result<CheckedSink> check_sink(const Plan& plan, const SinkNode& node,
                               const BoundsBySource& all_bounds, bool clear_state, const Log& log,
                               std::stop_token stop);

// Given every sink of the plan: settles which positions they adopt, and judges them together.
Result<> check_sinks_together(const Plan& plan, const BoundsBySource& all_bounds, bool clear_state,
                              std::span<CheckedSink> sinks, std::stop_token stop);

// For a command that only looks at the state: fails if that is known to be the wrong one. A sink
// that cannot be reached is left for the command to report.
Result<> check_state_is_its_own(const Plan& plan, std::stop_token stop);

// Fails if a table that the user keeps, and that has judged this sink's rows, is missing.
Result<> check_lists_remain(const Plan& plan, const CheckedSink& sink, std::stop_token stop);

std::vector<std::optional<SinkState>> states_of(std::span<const CheckedSink> sinks);

}  // namespace penstock::engine
