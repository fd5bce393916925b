#include "sql/nested/order.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <tuple>

#include <arrow/array/data.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/bit_util.h>

#include "base/wide/wide_int.h"
#include "sql/exec/text_order.h"

namespace penstock::sql::nested {
namespace {

struct Value {
  const arrow::ArrayData& data;
  std::int64_t slot;

  template <class T>
  T as() const {
    return data.GetValues<T>(1)[slot];
  }
  bool as_boolean() const {
    return arrow::bit_util::GetBit(data.GetValues<std::uint8_t>(1, 0), data.offset + slot);
  }
  auto as_interval() const {
    const auto interval = as<arrow::MonthDayNanoIntervalType::MonthDayNanos>();
    return std::tuple(interval.months, interval.days, interval.nanoseconds);
  }
  std::int32_t begin() const { return as<std::int32_t>(); }
  std::int32_t length() const { return data.GetValues<std::int32_t>(1)[slot + 1] - begin(); }
  std::string_view as_text() const {
    return {data.GetValues<char>(2, 0) + begin(), static_cast<std::size_t>(length())};
  }
  const std::uint8_t* bytes(std::int64_t width) const {
    return data.GetValues<std::uint8_t>(1, (data.offset + slot) * width);
  }
};

std::strong_ordering compare_signs(std::uint8_t left_top, std::uint8_t right_top) {
  return right_top >> 7U <=> left_top >> 7U;
}

// Integers, decimals, dates and times are all little-endian, and signed ones two's complement.
std::strong_ordering compare_little_endian(const Value& left, const Value& right) {
  const int width = left.data.type->byte_width();
  const std::uint8_t* a = left.bytes(width);
  const std::uint8_t* b = right.bytes(width);
  if (!arrow::is_unsigned_integer(left.data.type->id())) {
    if (const auto order = compare_signs(a[width - 1], b[width - 1]); order != 0) return order;
  }
  for (int i = width - 1; i > 0; --i) {
    if (a[i] != b[i]) return a[i] <=> b[i];
  }
  return a[0] <=> b[0];
}

std::strong_ordering compare_big_endian(const Value& left, const Value& right, int width) {
  const std::uint8_t* a = left.bytes(width);
  const std::uint8_t* b = right.bytes(width);
  if (is_int256(*left.data.type)) {
    if (const auto order = compare_signs(a[0], b[0]); order != 0) return order;
  }
  return std::memcmp(a, b, width) <=> 0;
}

// Both have the same number of places, and no needless sign or leading zero.
std::strong_ordering compare_decimal_text(std::string_view left, std::string_view right) {
  const bool negative = left.starts_with('-');
  if (negative != right.starts_with('-')) return right.starts_with('-') <=> negative;
  const auto by_size = std::tuple(left.size(), left) <=> std::tuple(right.size(), right);
  return negative ? 0 <=> by_size : by_size;
}

std::strong_ordering compare_lists(const Value& left, const Value& right) {
  for (std::int32_t i = 0; i < std::min(left.length(), right.length()); ++i) {
    const auto order = compare(*left.data.child_data[0], left.begin() + i,
                               *right.data.child_data[0], right.begin() + i);
    if (order != 0) return order;
  }
  return left.length() <=> right.length();
}

std::strong_ordering compare_structs(const Value& left, const Value& right) {
  for (std::size_t i = 0; i < left.data.child_data.size(); ++i) {
    const auto order = compare(*left.data.child_data[i], left.data.offset + left.slot,
                               *right.data.child_data[i], right.data.offset + right.slot);
    if (order != 0) return order;
  }
  return std::strong_ordering::equal;
}

}  // namespace

bool has_order(const Type& type) {
  const arrow::Type::type id = type->id();
  if (id == arrow::Type::LIST || id == arrow::Type::STRUCT) {
    return std::ranges::all_of(type->fields(),
                               [](const auto& field) { return has_order(field->type()); });
  }
  return is_untyped_null(type) || is_big(type) || arrow::is_primitive(id) ||
         arrow::is_binary_like(id) || arrow::is_fixed_size_binary(id);
}

std::strong_ordering compare(const arrow::ArrayData& left, std::int64_t left_slot,
                             const arrow::ArrayData& right, std::int64_t right_slot) {
  if (is_untyped_null(left.type)) return std::strong_ordering::equal;
  const bool left_valid = left.IsValid(left_slot);
  const bool right_valid = right.IsValid(right_slot);
  if (!left_valid || !right_valid) return left_valid <=> right_valid;
  const Value a{left, left_slot};
  const Value b{right, right_slot};
  switch (left.type->id()) {
    case arrow::Type::STRING:
      return compare_texts(a.as_text(), b.as_text());
    case arrow::Type::BINARY:
      return a.as_text() <=> b.as_text();
    case arrow::Type::BOOL:
      return a.as_boolean() <=> b.as_boolean();
    case arrow::Type::FLOAT:
      return std::strong_order(a.as<float>(), b.as<float>());
    case arrow::Type::DOUBLE:
      return std::strong_order(a.as<double>(), b.as<double>());
    case arrow::Type::INTERVAL_MONTH_DAY_NANO:
      return a.as_interval() <=> b.as_interval();
    case arrow::Type::FIXED_SIZE_BINARY:
      return compare_big_endian(a, b, left.type->byte_width());
    case arrow::Type::EXTENSION:
      return is_wide(left.type) ? compare_big_endian(a, b, Uint256::kBytes)
                                : compare_decimal_text(a.as_text(), b.as_text());
    case arrow::Type::LIST:
      return compare_lists(a, b);
    case arrow::Type::STRUCT:
      return compare_structs(a, b);
    default:
      return compare_little_endian(a, b);
  }
}

}  // namespace penstock::sql::nested
