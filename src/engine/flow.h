#pragma once

#include <functional>
#include <map>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/log.h"
#include "engine/lane.h"
#include "engine/neighbours.h"
#include "engine/plan.h"
#include "engine/running_sink.h"

namespace penstock::engine {

using Ranges = std::map<std::string, ScanFilter, std::less<>>;  // By source.

// Moves rows, with a thread for each lane and each writer, until the lanes end, no sink is left
// that works, or `stop` is requested. Leaves the checkpoints reached in `sinks`.
Result<> flow(const Plan& plan, const Ranges& ranges, LaneEnd end, std::span<ActiveSink> sinks,
              std::span<Population* const> populations, Neighbours neighbours, const Log& log,
              std::stop_token stop);

}  // namespace penstock::engine
