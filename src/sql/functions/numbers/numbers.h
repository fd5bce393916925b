#pragma once

#include <cstddef>
#include <optional>

#include "sql/registry.h"

namespace penstock::sql {

void add_rounding(FunctionRegistry& registry);
void add_real_functions(FunctionRegistry& registry);
void add_integer_functions(FunctionRegistry& registry);
void add_big_number_functions(FunctionRegistry& registry);

// Converts the first `count` arguments to FLOAT or DOUBLE, and returns which. It is FLOAT if each
// is a FLOAT or, given `integers_as_float`, an integer.
std::optional<Type> expect_floating(Call& call, std::size_t count, bool integers_as_float = false);

// power() of two integers.
Kernel integer_power_kernel();

}  // namespace penstock::sql
