#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "base/log.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

struct RebuildOptions {
  std::vector<std::string> sinks;  // Empty for all that have a table which can be rebuilt.
  Log log;
  Log warnings;              // For the steps that are repeated.
  bool allows_loss = false;  // Of removed keys' rows, rejected rows, and edits to a constant.
};

// Fails if a name is not that of a sink which can be rebuilt. It connects to nothing.
Result<> check_can_rebuild(const Plan& plan, const std::vector<std::string>& sinks);

// Fills a new table for each sink beside the live pipeline, and swaps them in, which ends that. A
// repeat goes on from where the last one was stopped. Only a new plan can run afterwards.
Result<> rebuild(Plan plan, const RebuildOptions& options, std::stop_token stop);

// Drops the shadow tables, and returns their sinks.
Result<std::vector<std::string>> cancel_rebuild(const Plan& plan,
                                                const std::vector<std::string>& sinks,
                                                std::stop_token stop);

// Whether a rebuild has swapped in a table for this plan, which no run has opened since.
Result<bool> awaits_its_run(const Plan& plan, std::stop_token stop);

}  // namespace penstock::engine
