#pragma once

// How an undivided run follows the shards of a job.

#include <optional>
#include <stop_token>
#include <string>

#include "base/log.h"
#include "engine/flow.h"
#include "engine/plan.h"
#include "engine/resume.h"

namespace penstock::engine {

// The entry of a sink's origin that holds where the shards before it ended in `stream`.
std::string end_of_shards_in(const std::string& stream);

// After a sink's `check`, which returned `own`: how it takes over from its shards. Empty if it has
// none, and a failure unless all have finished. Changes nothing.
Result<std::optional<Succession>> plan_succession(const Plan& plan, const SinkNode& sink,
                                                  const std::optional<SinkState>& own,
                                                  const Extents& extents, const Log& log,
                                                  std::stop_token stop);

// Does for each of a sink's shards what starting over does for the sink itself.
Result<> clear_shards(const Plan& plan, const SinkNode& sink, const Extents& extents,
                      const Ranges& ranges, const Log& log, std::stop_token stop);

}  // namespace penstock::engine
