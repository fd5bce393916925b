#pragma once

// How an undivided run follows the shards of a job.

#include <optional>
#include <stop_token>
#include <string>

#include "base/log.h"
#include "engine/flow.h"
#include "engine/plan/plan.h"
#include "engine/start/resume.h"

namespace penstock::engine {

// After a sink's `check`, which returned `own`: how it takes over from its shards. Empty if it has
// none, and a failure unless all have finished. Changes nothing.
Result<std::optional<ShardMerge>> plan_merge(const Plan& plan, const SinkNode& sink,
                                             const std::optional<SinkState>& own,
                                             const BoundsBySource& all_bounds, const Log& log,
                                             std::stop_token stop);

}  // namespace penstock::engine
