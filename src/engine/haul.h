#pragma once

#include <stop_token>

#include "base/log.h"
#include "engine/convoy.h"
#include "engine/lane.h"
#include "engine/plan.h"

namespace penstock::engine {

// Reads one source for all that it feeds, with a thread for each lane of a convoy.
//
// A sink that is stuck would hold up the others. So the convoy is disbanded and formed again
// without it, and once more when it has recovered, as if the pipeline had been restarted.
struct Haul {
  const Plan& plan;
  const SourceNode& source;
  ScanFilter range;
  LaneEnd end;
  Log log;
  std::stop_source stopping;  // A lane that fails requests it.
  std::stop_token abort;

  Result<> run(Load load) const;
};

}  // namespace penstock::engine
