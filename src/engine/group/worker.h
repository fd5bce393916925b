#pragma once

#include <functional>
#include <map>
#include <stop_token>
#include <string>

#include "base/diagnostics.h"
#include "base/log.h"
#include "config/settings.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// Whether copies of this pipeline share its work, rather than take over from each other.
bool runs_as_group(const Plan& plan);

// Reports what such copies cannot share. `settings` are by node.
void enforce_group_rules(const Plan& plan, const std::map<std::string, config::Settings>& settings,
                         Diagnostics& diagnostics);

// Runs as one of them, until something fails for good, a sink has had enough, or `stop` is
// requested, which gives `stopped`.
Result<> run_as_worker(const Plan& plan, bool clear_state, const Log& log, std::stop_token stop);

}  // namespace penstock::engine
