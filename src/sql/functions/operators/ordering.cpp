#include "sql/functions/operators/ordering.h"

#include <algorithm>
#include <compare>
#include <string_view>

#include <arrow/type.h>

#include "sql/exec/text_order.h"
#include "sql/numbers/columns.h"
#include "sql/numbers/rules.h"
#include "sql/temporal/rules.h"

namespace penstock::sql {
namespace {

template <class AnyReader, class Compare>
std::vector<Order> compare_rows(const AnyReader& left, const AnyReader& right, std::int64_t size,
                                Compare compare) {
  std::vector<Order> orders(size);
  for (std::int64_t row = 0; row < size; ++row) {
    if (left.is_null(row) || right.is_null(row)) {
      orders[row] =
          left.is_null(row) == right.is_null(row) ? Order::kBothAreNull : Order::kOneIsNull;
    } else {
      const auto order = compare(row);
      orders[row] = static_cast<Order>((order >= 0 ? 1 : 0) + (order > 0 ? 1 : 0));
    }
  }
  return orders;
}

// As in DataFusion, doubles have IEEE 754's total order: NaN equals NaN and exceeds infinity.
template <class T>
std::vector<Order> compare_as(const Vector& left, const Vector& right, std::int64_t size) {
  const Reader<T> first(left);
  const Reader<T> second(right);
  return compare_rows(first, second, size,
                      [&](std::int64_t row) { return std::strong_order(first[row], second[row]); });
}

std::vector<Order> compare_text(const Vector& left, const Vector& right, std::int64_t size) {
  const Reader<std::string_view> first(left);
  const Reader<std::string_view> second(right);
  return compare_rows(first, second, size,
                      [&](std::int64_t row) { return compare_texts(first[row], second[row]); });
}

std::vector<Order> compare_whole(const Vector& left, const Vector& right, std::int64_t size) {
  const numbers::NumberReader first(left);
  const numbers::NumberReader second(right);
  return compare_rows(first, second, size,
                      [&](std::int64_t row) { return first.wide(row) <=> second.wide(row); });
}

std::vector<Order> compare_exact(const Vector& left, const Vector& right, std::int64_t size) {
  const int scale =
      std::max(numbers::size_of(left.type()).scale, numbers::size_of(right.type()).scale);
  numbers::ScaledReader first(left, scale);
  numbers::ScaledReader second(right, scale);
  return compare_rows(first, second, size,
                      [&](std::int64_t row) { return cmp(first[row], second[row]); });
}

}  // namespace

Comparer comparer_for(const Type& left, const Type& right) {
  if (is_text(left)) return compare_text;
  if (is_binary(left)) return compare_as<std::string_view>;
  if (is_boolean(left)) return compare_as<bool>;
  if (is_floating(left)) return is_double(left) ? compare_as<double> : compare_as<float>;
  if (left->id() == arrow::Type::INTERVAL_MONTH_DAY_NANO) return compare_as<IntervalFields>;
  if (temporal::is_temporal(left)) {
    return left->byte_width() == 4 ? compare_as<std::int32_t> : compare_as<std::int64_t>;
  }
  if (!is_number(left)) return nullptr;
  if (left->id() == arrow::Type::INT64 && right->id() == arrow::Type::INT64)
    return compare_as<std::int64_t>;
  const auto is_whole = [](const Type& type) { return is_integer(type) || is_wide(type); };
  return is_whole(left) && is_whole(right) ? compare_whole : compare_exact;
}

}  // namespace penstock::sql
