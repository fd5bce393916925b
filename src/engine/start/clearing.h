#pragma once

// What a sink keeps when it starts over. Only rows that today's chain has orphaned are undone, and
// those that stay keep their journal until they are final.

#include <map>
#include <stop_token>
#include <string>

#include "engine/plan/plan.h"
#include "engine/start/sink_notes.h"

namespace penstock::engine {

Result<Clearing> plan_clearing(const Plan& plan, Sink& sink, const BoundsBySource& all_bounds,
                               std::stop_token stop);

// For each shard whose position the sink's own replaces. Shards may have seen different forks, so
// their rows that are not final are undone, and this fails unless those blocks are read again.
Result<std::map<std::string, Clearing>> plan_clearing_of_shards(const Plan& plan,
                                                                const SinkNode& sink,
                                                                const BoundsBySource& all_bounds,
                                                                std::stop_token stop);

}  // namespace penstock::engine
