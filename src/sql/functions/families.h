#pragma once

#include "sql/registry.h"

namespace penstock::sql {

void add_arithmetic(FunctionRegistry& registry);
void add_comparisons(FunctionRegistry& registry);
void add_letter_case(FunctionRegistry& registry);
void add_like(FunctionRegistry& registry);
void add_logic(FunctionRegistry& registry);
void add_strings(FunctionRegistry& registry);

}  // namespace penstock::sql
