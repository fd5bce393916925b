#pragma once

#include <set>
#include <string>

#include "engine/plan.h"

namespace penstock::engine {

// Columns of a source or transform that cannot have one value in two blocks of a chain, such as a
// dataset's `id` and text that is built around it. It may miss some.
std::set<std::string> block_columns_of(const Plan& plan, const std::string& node);

}  // namespace penstock::engine
