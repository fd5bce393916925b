#pragma once

#include <set>
#include <string>

#include "engine/plan/plan.h"
#include "sql/analyze/condition.h"

namespace penstock::engine {

// Which of the source's rows can matter to these nodes: itself, transforms, and tables that it
// fills.
sql::Condition required_rows(const Plan& plan, const SourceNode& source,
                             const std::set<std::string>& nodes);
// The same for all that it feeds.
sql::Condition all_required_rows(const Plan& plan, const SourceNode& source);

}  // namespace penstock::engine
