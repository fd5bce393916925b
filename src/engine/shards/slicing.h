#pragma once

#include <stop_token>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "engine/plan/plan.h"
#include "engine/start/resume.h"

namespace penstock::engine {

// Narrows a job to the slice that the value of --shard names, or says why its shards would not add
// up to the whole.
Result<Slice> narrow_to_shard(Plan& plan, std::string_view flag, const Environment& environment);

// For people: which blocks are the shard's.
std::string describe_shard(const Slice& slice);

// After the `check` of a narrowed plan's sink: the refusals that need a connection.
Result<> check_slice(const Plan& plan, const SinkNode& sink, const BoundsBySource& all_bounds,
                     std::stop_token stop);

}  // namespace penstock::engine
