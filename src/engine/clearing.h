#pragma once

#include <stop_token>

#include "base/log.h"
#include "engine/flow.h"
#include "engine/plan.h"
#include "engine/resume.h"

namespace penstock::engine {

// What a sink keeps when it starts over. Nothing would notice later if its blocks that are not
// final were orphaned, so those are undone; but not ones that still stand and will not be read
// again.
Result<Clearing> plan_clearing(const Plan& plan, const SinkNode& sink, const Extents& extents,
                               const Ranges& ranges, const Log& log, std::stop_token stop);

}  // namespace penstock::engine
