#pragma once

#include "sql/registry.h"

namespace penstock::sql {

// Each is a section of the function reference.
void add_operators(FunctionRegistry& registry);
void add_number_functions(FunctionRegistry& registry);
void add_text_functions(FunctionRegistry& registry);
void add_time_functions(FunctionRegistry& registry);
void add_nested_functions(FunctionRegistry& registry);
void add_json_functions(FunctionRegistry& registry);

}  // namespace penstock::sql
