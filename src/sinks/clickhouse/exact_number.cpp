#include "sinks/clickhouse/exact_number.h"

#include <bit>
#include <cstdlib>
#include <cstring>

#include <arrow/array.h>
#include <arrow/util/value_parsing.h>

#include "sinks/digits.h"

namespace penstock::sinks::clickhouse {
namespace {

using Kind = ColumnType::Kind;

static_assert(std::endian::native == std::endian::little, "as RowBinary is");

constexpr std::uint64_t kSecondsInDay = 86'400;
// Date32 and DateTime64 hold the years 1900 to 2299.
constexpr std::uint64_t kSecondsSince1900 = 2'208'988'800;
constexpr std::uint64_t kSecondsUntil2300 = 10'413'792'000;
constexpr std::int64_t kMaxExponent = 2000;

ExactNumber from_bytes(const void* first, std::size_t count, bool is_signed, int scale) {
  const auto* bytes = static_cast<const std::uint8_t*>(first);
  const bool is_negative = is_signed && bytes[count - 1] >= 0x80;
  Uint256 bits;
  bits.limbs.fill(is_negative ? UINT64_MAX : 0);
  std::memcpy(bits.limbs.data(), bytes, count);
  return {is_negative ? bits.negated() : bits, is_negative, scale};
}

int scale_of(arrow::TimeUnit::type unit) { return 3 * static_cast<int>(unit); }

std::optional<int> scale_of(const arrow::DataType& type) {
  using arrow::Type;
  if (arrow::is_integer(type.id())) return 0;
  if (arrow::is_decimal(type.id())) return static_cast<const arrow::DecimalType&>(type).scale();
  switch (type.id()) {
    case Type::DURATION:
    case Type::DATE32:
      return 0;
    case Type::DATE64:
      return 3;
    case Type::TIMESTAMP:
      return scale_of(static_cast<const arrow::TimestampType&>(type).unit());
    case Type::TIME32:
    case Type::TIME64:
      return scale_of(static_cast<const arrow::TimeType&>(type).unit());
    default:
      return std::nullopt;
  }
}

bool rescale(Uint256& magnitude, int from, int to) {
  for (; from < to; ++from) {
    if (!magnitude.multiply_add(10, 0)) return false;
  }
  for (; from > to; --from) {
    if (magnitude.divide_by(10) != 0) return false;
  }
  return true;
}

// Whether `magnitude` is below `factor` times ten to the `power`.
bool is_below(const Uint256& magnitude, std::uint64_t factor, int power) {
  Uint256 limit{{factor}};
  return !rescale(limit, 0, power) || magnitude < limit;
}

bool is_in_range(const Uint256& magnitude, bool is_negative, const ColumnType& type) {
  if (type.kind == Kind::kBool) return is_below(magnitude, 2, 0);
  if (type.kind == Kind::kDecimal) return is_below(magnitude, 1, type.precision);
  if (type.kind == Kind::kInteger) return true;
  if (!is_negative) return is_below(magnitude, kSecondsUntil2300, type.scale);
  Uint256 earliest{{kSecondsSince1900}};
  return rescale(earliest, 0, type.scale) && magnitude <= earliest;
}

}  // namespace

std::optional<ExactNumber> ExactNumber::parse(std::string_view text) {
  const auto number = Digits::parse(text);
  if (!number) return std::nullopt;
  const auto magnitude = number->digits.empty() ? Uint256{} : Uint256::from_decimal(number->digits);
  if (!magnitude || std::abs(number->exponent) > kMaxExponent) return std::nullopt;
  return ExactNumber{*magnitude, number->is_negative, static_cast<int>(-number->exponent)};
}

std::optional<ExactNumber> ExactNumber::parse_time(std::string_view text) {
  for (const auto unit : {arrow::TimeUnit::MICRO, arrow::TimeUnit::NANO}) {
    std::int64_t ticks = 0;
    if (arrow::internal::ParseTimestampISO8601(text.data(), text.size(), unit, &ticks)) {
      return from_bytes(&ticks, sizeof ticks, true, scale_of(unit));
    }
  }
  return std::nullopt;
}

std::optional<ExactNumber> ExactNumber::read(const arrow::Array& array, std::int64_t row) {
  const arrow::DataType& type = *array.type();
  if (type.id() == arrow::Type::BOOL) {
    return ExactNumber{{{static_cast<const arrow::BooleanArray&>(array).Value(row) ? 1U : 0U}}};
  }
  if (type.id() == arrow::Type::EXTENSION && wide_division(type)) {
    return from_bytes(wide_value(array, row).limbs.data(), Uint256::kBytes, is_int256(type), 0);
  }
  const auto places = scale_of(type);
  if (!places) return std::nullopt;
  const int width = type.byte_width();
  ExactNumber number = from_bytes(array.data()->GetValues<char>(1, (array.offset() + row) * width),
                                  width, !arrow::is_unsigned_integer(type.id()), *places);
  if (type.id() == arrow::Type::DATE32) number.magnitude.multiply_add(kSecondsInDay, 0);
  return number;
}

bool ExactNumber::append_as(const ColumnType& type, std::string& out) const {
  Uint256 bits = magnitude;
  const bool is_below_zero = is_negative && !bits.is_zero();
  if (!rescale(bits, scale, type.scale) || !is_in_range(bits, is_below_zero, type)) return false;
  if (type.kind == Kind::kDate && bits.divide_by(kSecondsInDay) != 0) return false;
  const Uint256 wanted = bits;
  if (is_below_zero) bits = bits.negated();
  const ExactNumber stored = from_bytes(bits.limbs.data(), type.bytes, type.is_signed, 0);
  if (stored.is_negative != is_below_zero || stored.magnitude != wanted) return false;
  out.append(reinterpret_cast<const char*>(bits.limbs.data()), type.bytes);
  return true;
}

}  // namespace penstock::sinks::clickhouse
