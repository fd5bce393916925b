#pragma once

#include "sql/registry.h"

namespace penstock::sql::nested {

void add_access(FunctionRegistry& registry);
void add_measures(FunctionRegistry& registry);
void add_reshaping(FunctionRegistry& registry);
void add_searches(FunctionRegistry& registry);
void add_series(FunctionRegistry& registry);
void add_struct_lists(FunctionRegistry& registry);
void add_unnest(FunctionRegistry& registry);

// Adds a function; each of its names that begins with array_ gets a twin that begins with list_.
void add_with_list_names(FunctionRegistry& registry, Function function);

}  // namespace penstock::sql::nested
