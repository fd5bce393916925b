#pragma once

#include <stop_token>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "engine/plan.h"

namespace penstock::engine {

// Tries each source, dynamic table and sink once, changing nothing. Returns every failure.
std::vector<Error> check_connections(const Plan& plan, std::stop_token stop,
                                     bool clear_state = false);

struct RunOptions {
  bool clear_state = false;
};

// Runs until a job ends, something fails for good, or `stop` is requested, which is a success.
Result<> run(const Plan& plan, RunOptions options, const Log& log, std::stop_token stop);

}  // namespace penstock::engine
