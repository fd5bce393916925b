#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/log.h"
#include "engine/lane.h"
#include "engine/plan.h"

namespace penstock::engine {

// After a stop request or a failure, how long writers may take to commit what they hold.
inline constexpr std::chrono::seconds kFlushGrace{10};

struct ActiveSink {
  const SinkNode* node;
  SinkState state;  // With a cursor for every source that feeds it.
};

using Ranges = std::map<std::string, ScanFilter, std::less<>>;  // By source.

// Moves rows, with a thread for each lane and each writer, until the lanes end, one thread fails
// or `stop` is requested. Leaves the checkpoints reached in `sinks`.
Result<> flow(const Plan& plan, const Ranges& ranges, LaneEnd end, std::span<ActiveSink> sinks,
              std::span<Population* const> populations, const Log& log, std::stop_token stop);

}  // namespace penstock::engine
