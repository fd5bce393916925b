#pragma once

#include <compare>
#include <cstdint>

#include <arrow/type_fwd.h>

#include "sql/types.h"

namespace penstock::sql::nested {

// Whether `compare` knows the type.
bool has_order(const Type& type);

// Orders two values of one type as DataFusion orders those within lists and structs: NULL equals
// NULL and comes first, and doubles have IEEE 754's total order.
std::strong_ordering compare(const arrow::ArrayData& left, std::int64_t left_slot,
                             const arrow::ArrayData& right, std::int64_t right_slot);

}  // namespace penstock::sql::nested
