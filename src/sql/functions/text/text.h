#pragma once

#include "sql/registry.h"

namespace penstock::sql {

void add_like(FunctionRegistry& registry);
void add_strings(FunctionRegistry& registry);
void add_letter_case(FunctionRegistry& registry);

}  // namespace penstock::sql
