#pragma once

#include <string>

#include "engine/plan.h"

namespace penstock::engine {

// For people: each node's columns, and what each source will ask for.
std::string explain(const Plan& plan);

}  // namespace penstock::engine
