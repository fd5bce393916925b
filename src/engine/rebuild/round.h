#pragma once

// A round is a job that brings the shadow tables to where the live ones stand.
//
// Dynamic tables stay the live pipeline's. A round reads the keys that that one has found, so it
// goes only over blocks that their table has had, on the same fork. It fills a table itself only if
// the live pipeline has no such table.

#include <map>
#include <stop_token>
#include <string>

#include "base/log.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

using LiveStates = std::map<std::string, SinkState>;  // By sink.

// Fails if a dynamic table of the plan cannot give the keys for the blocks after `start`.
Result<> check_tables_can_serve(const Plan& plan, const Checkpoint& start, std::stop_token stop);

// For a plan whose sinks write shadow tables, and have one `emit`. False if it fell short.
Result<bool> run_round(Plan& plan, const LiveStates& live, const Log& log, std::stop_token stop);

}  // namespace penstock::engine
