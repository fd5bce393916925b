#pragma once

#include "sql/registry.h"

namespace penstock::sql {

void add_logic(FunctionRegistry& registry);
void add_comparisons(FunctionRegistry& registry);
void add_arithmetic(FunctionRegistry& registry);
void add_bit_operators(FunctionRegistry& registry);
void add_conditionals(FunctionRegistry& registry);
void add_type_inspection(FunctionRegistry& registry);

}  // namespace penstock::sql
