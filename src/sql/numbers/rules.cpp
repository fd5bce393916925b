#include "sql/numbers/rules.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include "base/wide/wide_int.h"

namespace penstock::sql::numbers {
namespace {

struct NamedType {
  std::string_view name;
  const Type& (*type)();
};

// The first name of a type is the one that messages use.
constexpr auto kNames = std::to_array<NamedType>({
    {"TINYINT", arrow::int8},
    {"SMALLINT", arrow::int16},
    {"INT2", arrow::int16},
    {"INT", arrow::int32},
    {"INTEGER", arrow::int32},
    {"INT4", arrow::int32},
    {"BIGINT", arrow::int64},
    {"INT8", arrow::int64},
    {"TINYINT UNSIGNED", arrow::uint8},
    {"SMALLINT UNSIGNED", arrow::uint16},
    {"INT2 UNSIGNED", arrow::uint16},
    {"INT UNSIGNED", arrow::uint32},
    {"INTEGER UNSIGNED", arrow::uint32},
    {"INT4 UNSIGNED", arrow::uint32},
    {"BIGINT UNSIGNED", arrow::uint64},
    {"INT8 UNSIGNED", arrow::uint64},
    {"FLOAT", arrow::float32},
    {"REAL", arrow::float32},
    {"FLOAT4", arrow::float32},
    {"DOUBLE", arrow::float64},
    {"FLOAT8", arrow::float64},
});

bool is_unsigned(const Type& type) { return arrow::is_unsigned_integer(type->id()); }

Result<Type> decimal_target(const std::vector<std::int64_t>& parameters) {
  if (parameters.empty()) return decimal_type({kDecimal128Digits, 10});
  const std::int64_t precision = parameters[0];
  const std::int64_t scale = parameters.size() > 1 ? parameters[1] : 0;
  if (parameters.size() > 2 || precision < 1 || precision > kMaxWideDecimalDigits || scale < 0 ||
      scale > precision) {
    return fail(
        fmt::format("a decimal needs a precision from 1 to {} and a scale from 0 to the precision",
                    kMaxWideDecimalDigits),
        "DECIMAL(78, 0) holds any 256-bit integer");
  }
  return decimal_type({static_cast<int>(precision), static_cast<int>(scale)});
}

Type common_integer(const Type& left, const Type& right) {
  if (is_unsigned(left) == is_unsigned(right)) {
    return left->byte_width() > right->byte_width() ? left : right;
  }
  const auto signed_width = [](const Type& type) {
    return type->byte_width() * (is_unsigned(type) ? 2 : 1);
  };
  const int width = std::max(signed_width(left), signed_width(right));
  if (width == 2) return arrow::int16();
  return width == 4 ? arrow::int32() : arrow::int64();
}

Type common_with_older(const Type& older, const Type& other) {
  if (size_of(other).scale != 0) return nullptr;
  const bool one_kind = wide_division(*older) == WideDivision::kTruncating &&
                        (!is_big(other) || wide_division(*other) == WideDivision::kTruncating);
  return wide_type(is_int256(*older) || is_int256(*other),
                   one_kind ? WideDivision::kTruncating : WideDivision::kUnsettled);
}

}  // namespace

DecimalSize size_of(const Type& type) {
  if (const auto size = wide_decimal_size(*type)) return *size;
  if (is_wide(type)) return {kWideIntegerDigits, 0};
  if (is_decimal(type)) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(*type);
    return {decimal.precision(), decimal.scale()};
  }
  if (is_floating(type)) return is_double(type) ? DecimalSize{30, 15} : DecimalSize{14, 7};
  constexpr std::array kIntegerDigits{3, 5, 10, 20};
  return {kIntegerDigits[std::countr_zero(static_cast<unsigned>(type->byte_width()))], 0};
}

Type decimal_type(DecimalSize size) {
  if (size.precision > kDecimal256Digits) return wide_decimal_type(size);
  return size.precision > kDecimal128Digits ? arrow::decimal256(size.precision, size.scale)
                                            : arrow::decimal128(size.precision, size.scale);
}

int most_digits(const Type& left, const Type& right) {
  if (is_big(left) || is_big(right)) return kMaxWideDecimalDigits;
  const bool long_kind =
      left->id() == arrow::Type::DECIMAL256 || right->id() == arrow::Type::DECIMAL256;
  return long_kind ? kDecimal256Digits : kDecimal128Digits;
}

Type capped_decimal_type(DecimalSize size, int most) {
  const int least = most > kDecimal256Digits ? kDecimal256Digits + 1 : 1;
  size.precision = std::clamp(size.precision, least, most);
  return most == kDecimal256Digits ? arrow::decimal256(size.precision, size.scale)
                                   : decimal_type(size);
}

bool is_older_wide(const Type& type) {
  return is_wide(type) && wide_division(*type) != WideDivision::kFractional;
}

Result<Type> cast_target(const ast::TypeName& written) {
  if (written.name == "DECIMAL" || written.name == "NUMERIC")
    return decimal_target(written.parameters);
  // As in DataFusion, the n of INT(n) or FLOAT(n) has no effect.
  const auto* found = std::ranges::find(kNames, std::string_view(written.name), &NamedType::name);
  return found != kNames.end() && written.parameters.size() <= 1 ? found->type() : Type();
}

std::string own_type_name(const Type& type) {
  if (is_wide(type)) return is_uint256(*type) ? "U256" : "I256";
  for (const NamedType& named : kNames) {
    if (named.type()->id() == type->id()) return std::string(named.name);
  }
  const DecimalSize size = size_of(type);
  return fmt::format("DECIMAL({},{})", size.precision, size.scale);
}

Type own_common_type(const Type& left, const Type& right) {
  if (is_integer(left) && is_integer(right)) return common_integer(left, right);
  if (is_big(left) || is_big(right)) {
    if (is_floating(left) || is_floating(right)) return nullptr;
    if (is_older_wide(left)) return common_with_older(left, right);
    if (is_older_wide(right)) return common_with_older(right, left);
    if (is_wide(left) && is_integer(right)) return left;
    if (is_integer(left) && is_wide(right)) return right;
  } else if (!is_decimal(left) && !is_decimal(right)) {
    return is_double(left) || is_double(right) ? arrow::float64() : arrow::float32();
  }
  const DecimalSize first = size_of(left);
  const DecimalSize second = size_of(right);
  const int scale = std::max(first.scale, second.scale);
  return capped_decimal_type({std::max(first.whole_digits(), second.whole_digits()) + scale, scale},
                             most_digits(left, right));
}

}  // namespace penstock::sql::numbers
