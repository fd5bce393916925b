#pragma once

#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// A supervisor goes by these: once a run's state is settled, and when a job ends.
void log_running(const Plan& plan, const Log& log);
void log_complete(const Plan& plan, const Log& log);

struct Findings {
  std::vector<Error> failures;
  std::set<std::string> adopted;  // The other pipelines whose positions a start would adopt.
};

// Tries each source, dynamic table and sink once, and whether the sinks can resume, changing
// nothing. `log` gets what a start would warn of.
Findings check_connections(const Plan& plan, std::stop_token stop, bool clear_state = false,
                           const Log& log = {});

// Names the dynamic tables that a source's provider gets to see.
void tell_of_pushed_lists(const Plan& plan, const Log& log);

// Names each dynamic table that has no key, unless the pipeline fills it.
void warn_of_empty_lists(const Plan& plan, const Log& log, std::stop_token stop);

struct RunOptions {
  bool clear_state = false;
};

// Runs until a job ends, something fails for good, or `stop` is requested, which is a success
// for all but a shard.
Result<> run(const Plan& plan, RunOptions options, const Log& log, std::stop_token stop);

// Runs the plan of one partition, or of a rebuild's round. A stop gives `stopped`.
Result<> run_part(const Plan& part, const Log& log, std::stop_token stop);

}  // namespace penstock::engine
