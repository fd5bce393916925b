#pragma once

#include <stop_token>
#include <vector>

#include "base/log.h"
#include "engine/lane.h"
#include "engine/plan.h"
#include "engine/population.h"
#include "engine/running_sink.h"

namespace penstock::engine {

// Reads one source for all that it feeds, with a thread for each lane of a convoy.
//
// A sink that is stuck or held would hold up the others, so its lane goes on without it. Once it
// takes rows again, it gets a lane of its own to catch up. A lane's own failure holds the sinks
// that needed the failed step.
struct Haul {
  const Plan& plan;
  const SourceNode& source;
  ScanFilter range;
  LaneEnd end;
  Log log;
  std::stop_source stopping;  // A failure that ends the run requests it.
  std::stop_token abort;
  std::vector<RunningSink*> sinks;
  std::vector<Population*> populations;

  Result<> run() const;
};

}  // namespace penstock::engine
