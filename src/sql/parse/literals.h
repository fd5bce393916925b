#pragma once

#include <string_view>

#include "sql/bind/expr_builder.h"

namespace penstock::sql {

// A whole number is a BIGINT if it fits, and else unsigned up to 2^64 - 1. Any other is a DOUBLE.
ExprPtr bind_number(std::string_view text, Span span, ExprBuilder& builder);

// A BIGINT or a decimal. Null, with nothing reported, if the text spells no number that one holds.
ExprPtr bind_exact_number(std::string_view text, Span span, ExprBuilder& builder);

}  // namespace penstock::sql
