#pragma once

#include <deque>
#include <functional>
#include <map>
#include <stop_token>
#include <string>

#include "base/log.h"
#include "engine/plan/plan.h"
#include "engine/schedule/schedule.h"
#include "engine/write/running_sink.h"

namespace penstock::engine {

using Ranges = std::map<std::string, ScanFilter, std::less<>>;  // By source.

// Beside the live stream: follows the edits of the tables with `backfill: true`, gives the sinks
// the keys' earlier rows, and reports on them. Ends at `stop`, or once `is_live_over` and nothing
// is owed; keys that have failed are then its failure.
Result<> run_history(const Plan& plan, const Ranges& ranges, Goal goal,
                     std::deque<RunningSink>& sinks, const std::function<bool()>& is_live_over,
                     const Log& log, std::stop_token stop);

}  // namespace penstock::engine
