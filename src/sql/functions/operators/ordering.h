#pragma once

#include <cstdint>
#include <vector>

#include "sql/function.h"

namespace penstock::sql {

enum class Order : std::uint8_t { kLess, kEqual, kGreater, kOneIsNull, kBothAreNull };

// Compares two vectors row by row.
using Comparer = std::vector<Order> (*)(const Vector& left, const Vector& right, std::int64_t size);

// For values of the same type, or any two numbers that are not floating. Null if they have no
// order.
Comparer comparer_for(const Type& left, const Type& right);

// DataFusion orders intervals by their fields, so a month exceeds any number of days.
struct IntervalFields {
  std::int32_t months;
  std::int32_t days;
  std::int64_t nanoseconds;

  auto operator<=>(const IntervalFields&) const = default;
};

}  // namespace penstock::sql
