#pragma once

#include <map>
#include <set>
#include <string>

#include "engine/plan.h"
#include "sql/condition.h"

namespace penstock::engine {

// Which of the source's rows can matter to these nodes: itself, transforms, and tables that it
// fills.
sql::Condition demand_of(const Plan& plan, const SourceNode& source,
                         const std::set<std::string>& nodes);

// Constants that a query compares with a column of the source, and that have capitals although the
// column never has. By the source or transform in which each first matters.
std::map<std::string, std::set<std::string>> constants_in_wrong_case(const Plan& plan,
                                                                     const SourceNode& source);

}  // namespace penstock::engine
