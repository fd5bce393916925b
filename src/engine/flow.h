#pragma once

#include <functional>
#include <map>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/log.h"
#include "engine/execute/table_filler.h"
#include "engine/history/history.h"
#include "engine/plan/plan.h"
#include "engine/schedule/schedule.h"
#include "engine/write/neighbours.h"
#include "engine/write/running_sink.h"

namespace penstock::engine {

// Moves rows, with a thread for each task and each writer, until the tasks end, no sink is left
// that works, or `stop` is requested. Leaves the checkpoints reached in `sinks`.
Result<> flow(const Plan& plan, const Ranges& ranges, Goal goal, std::span<ActiveSink> sinks,
              std::span<TableFiller* const> fillers, Neighbours neighbours, const Log& log,
              std::stop_token stop);

}  // namespace penstock::engine
