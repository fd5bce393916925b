#pragma once

#include "sql/registry.h"

namespace penstock::sql::temporal {

void add_conversions(FunctionRegistry& registry);
void add_fields(FunctionRegistry& registry);
void add_to_char(FunctionRegistry& registry);

}  // namespace penstock::sql::temporal
