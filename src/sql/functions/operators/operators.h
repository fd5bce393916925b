#pragma once

#include "sql/registry.h"

namespace penstock::sql {

void add_logic(FunctionRegistry& registry);
void add_comparisons(FunctionRegistry& registry);
void add_arithmetic(FunctionRegistry& registry);

}  // namespace penstock::sql
