#pragma once

#include <string>

#include "engine/plan/plan.h"

namespace penstock::engine {

// For people: each node's columns, and what each source will ask for. Unless `offline`, it reads
// the dynamic tables, whose sizes decide that.
std::string explain(const Plan& plan, bool offline);

}  // namespace penstock::engine
