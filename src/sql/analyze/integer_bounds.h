#pragma once

#include "sql/expr.h"
#include "sql/query.h"

namespace penstock::sql {

// A range outside which no value of an input column makes `filter` true.
IntegerBounds implied_bounds(const Expr& filter, int column);

}  // namespace penstock::sql
