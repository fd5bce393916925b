#include "postgres/binary_format.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include <arrow/array.h>
#include <arrow/scalar.h>
#include <arrow/util/decimal.h>
#include <fmt/format.h>

#include "base/text/json.h"
#include "base/wide/wide_decimal.h"
#include "base/wide/wide_int.h"

namespace penstock::postgres {
namespace {

constexpr TypeOid kTextOid = 25;
constexpr TypeOid kVarcharOid = 1043;
constexpr std::size_t kArrayCountOffset = 12;

// Postgres counts from 2000-01-01.
constexpr std::int64_t kEpochDays = 10'957;
constexpr std::int64_t kMicrosPerDay = 86'400'000'000;

template <class Integer>
void put(std::string& out, Integer value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(Integer)>>(std::byteswap(value));
  out.append(bytes.data(), bytes.size());
}

void overwrite(std::string& out, std::size_t offset, std::int32_t value) {
  value = std::byteswap(value);
  std::memcpy(out.data() + offset, &value, sizeof value);
}

template <class Value>
Value value_at(const arrow::Array& column, std::int64_t row) {
  return column.data()->GetValues<Value>(1)[row];
}

// NUMERIC is a list of base-10000 digits, aligned at the decimal point.
void put_numeric(std::string& out, Uint256 magnitude, bool negative, std::int32_t scale) {
  constexpr std::array<std::uint64_t, 4> kPowers{1, 10, 100, 1000};
  constexpr std::uint64_t kFourDigits = 10'000'000'000'000'000ULL;
  std::array<std::int16_t, 24> digits{};  // Least significant first.
  int count = 0;
  const int partial = ((scale % 4) + 4) % 4;
  if (partial != 0) {
    digits[count++] =
        static_cast<std::int16_t>(magnitude.divide_by(kPowers[partial]) * kPowers[4 - partial]);
  }
  const int fraction_digits = count + ((scale - partial) / 4);
  while (!magnitude.is_zero()) {
    std::uint64_t group = magnitude.divide_by(kFourDigits);
    for (int i = 0; i < 4; ++i, group /= 10'000) {
      digits[count++] = static_cast<std::int16_t>(group % 10'000);
    }
  }
  while (count > 0 && digits[count - 1] == 0) --count;

  put(out, static_cast<std::int16_t>(count));
  put(out, static_cast<std::int16_t>(count == 0 ? 0 : count - fraction_digits - 1));
  put(out, static_cast<std::uint16_t>(negative ? 0x4000 : 0));
  put(out, static_cast<std::int16_t>(std::max(scale, 0)));
  while (count > 0) put(out, digits[--count]);
}

void put_signed_numeric(std::string& out, const Uint256& bits, std::int32_t scale) {
  put_numeric(out, bits.sign_bit() ? bits.negated() : bits, bits.sign_bit(), scale);
}

template <class Stored, class Sent>
void append_integer(std::string& out, const arrow::Array& column, std::int64_t row) {
  put(out, static_cast<Sent>(value_at<Stored>(column, row)));
}

template <class Stored, class Bits>
void append_float(std::string& out, const arrow::Array& column, std::int64_t row) {
  put(out, std::bit_cast<Bits>(value_at<Stored>(column, row)));
}

void append_boolean(std::string& out, const arrow::Array& column, std::int64_t row) {
  out += static_cast<const arrow::BooleanArray&>(column).Value(row) ? '\1' : '\0';
}

template <class ArrayType>
void append_bytes(std::string& out, const arrow::Array& column, std::int64_t row) {
  out += static_cast<const ArrayType&>(column).GetView(row);
}

void append_uint64(std::string& out, const arrow::Array& column, std::int64_t row) {
  put_numeric(out, {{value_at<std::uint64_t>(column, row)}}, false, 0);
}

void append_uint256(std::string& out, const arrow::Array& column, std::int64_t row) {
  put_numeric(out, wide_value(column, row), false, 0);
}

void append_int256(std::string& out, const arrow::Array& column, std::int64_t row) {
  put_signed_numeric(out, wide_value(column, row), 0);
}

void append_wide_decimal(std::string& out, const arrow::Array& column, std::int64_t row) {
  std::string_view text = wide_decimal_text(column, row);
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  const std::string_view whole = text.substr(0, text.find('.'));
  const std::string_view fraction = text.substr(std::min(whole.size() + 1, text.size()));
  const std::size_t whole_groups = (whole.size() + 3) / 4;
  const std::size_t fraction_groups = (fraction.size() + 3) / 4;
  const std::string digits =
      fmt::format("{:0>{}}{:0<{}}", whole, whole_groups * 4, fraction, fraction_groups * 4);

  // The server drops groups of zeros at either end.
  put(out, static_cast<std::int16_t>(whole_groups + fraction_groups));
  put(out, static_cast<std::int16_t>(whole_groups - 1));
  put(out, static_cast<std::uint16_t>(negative ? 0x4000 : 0));
  put(out, static_cast<std::int16_t>(fraction.size()));
  for (std::size_t at = 0; at < digits.size(); at += 4) {
    int group = 0;
    for (std::size_t i = at; i < at + 4; ++i) group = (group * 10) + (digits[i] - '0');
    put(out, static_cast<std::int16_t>(group));
  }
}

template <class Decimal>
void append_decimal(std::string& out, const arrow::Array& column, std::int64_t row) {
  const arrow::Decimal256 value(
      Decimal(static_cast<const arrow::FixedSizeBinaryArray&>(column).Value(row)));
  put_signed_numeric(out, {value.little_endian_array()},
                     static_cast<const arrow::DecimalType&>(*column.type()).scale());
}

void append_timestamp(std::string& out, const arrow::Array& column, std::int64_t row) {
  // Out of Postgres's range, so that the server refuses it, yet not its "infinity".
  constexpr __int128 kTooFar = INT64_MAX - 1;
  const __int128 micros = micros_at(column, row) - (kEpochDays * kMicrosPerDay);
  put(out, static_cast<std::int64_t>(std::clamp(micros, -kTooFar, kTooFar)));
}

void append_time(std::string& out, const arrow::Array& column, std::int64_t row) {
  put(out, static_cast<std::int64_t>(micros_at(column, row)));
}

void append_date(std::string& out, const arrow::Array& column, std::int64_t row) {
  const std::int64_t days = value_at<std::int32_t>(column, row) - kEpochDays;
  put(out, static_cast<std::int32_t>(std::max<std::int64_t>(days, INT32_MIN + 1)));
}

void append_jsonb(std::string& out, const arrow::Array& column, std::int64_t row) {
  out += '\1';  // The version of jsonb's binary form.
  append_json_value(out, column, row, JsonNul::kReplace);
}

void append_as_text(std::string& out, const arrow::Array& column, std::int64_t row) {
  out += arrow_text(column, row);
}

using Append = decltype(ColumnType::append);

ColumnType text(Append append) { return {"TEXT", kTextOid, 1009, append}; }
ColumnType bytea(Append append) { return {"BYTEA", 17, 1001, append}; }
ColumnType smallint(Append append) { return {"SMALLINT", 21, 1005, append}; }
ColumnType integer(Append append) { return {"INTEGER", 23, 1007, append}; }
ColumnType bigint(Append append) { return {"BIGINT", 20, 1016, append}; }

ColumnType numeric(int precision, int scale, Append append) {
  return {fmt::format("NUMERIC({},{})", precision - std::min(scale, 0), std::max(scale, 0)), 1700,
          1231, append};
}

ColumnType decimal(const arrow::DataType& type, Append append) {
  const auto& sized = static_cast<const arrow::DecimalType&>(type);
  return numeric(sized.precision(), sized.scale(), append);
}

void append_field(std::string& out, const ColumnType& type, const arrow::Array& column,
                  std::int64_t row) {
  const std::size_t start = out.size();
  put(out, std::int32_t{-1});
  if (column.IsNull(row)) return;
  type.append(out, column, row);
  overwrite(out, start, static_cast<std::int32_t>(out.size() - start - sizeof(std::int32_t)));
}

}  // namespace

__int128 micros_at(const arrow::Array& column, std::int64_t row) {
  constexpr std::array kNanosPerUnit{1'000'000'000, 1'000'000, 1'000, 1};
  const arrow::DataType& type = *column.type();
  const auto unit = type.id() == arrow::Type::TIMESTAMP
                        ? static_cast<const arrow::TimestampType&>(type).unit()
                        : static_cast<const arrow::TimeType&>(type).unit();
  const __int128 ticks = type.id() == arrow::Type::TIME32 ? value_at<std::int32_t>(column, row)
                                                          : value_at<std::int64_t>(column, row);
  const __int128 nanos = ticks * kNanosPerUnit[unit];
  return (nanos / 1000) - (nanos % 1000 < 0 ? 1 : 0);
}

ColumnType ColumnType::of(const arrow::DataType& type) {
  using arrow::Type;
  if (is_uint256(type)) return numeric(78, 0, append_uint256);
  if (is_int256(type)) return numeric(78, 0, append_int256);
  if (const auto size = wide_decimal_size(type)) {
    return numeric(size->precision, size->scale, append_wide_decimal);
  }
  switch (type.id()) {
    case Type::BOOL:
      return {"BOOLEAN", 16, 1000, append_boolean};
    case Type::INT8:
      return smallint(append_integer<std::int8_t, std::int16_t>);
    case Type::INT16:
      return smallint(append_integer<std::int16_t, std::int16_t>);
    case Type::UINT8:
      return integer(append_integer<std::uint8_t, std::int32_t>);
    case Type::UINT16:
      return integer(append_integer<std::uint16_t, std::int32_t>);
    case Type::INT32:
      return integer(append_integer<std::int32_t, std::int32_t>);
    case Type::UINT32:
      return bigint(append_integer<std::uint32_t, std::int64_t>);
    case Type::INT64:
      return bigint(append_integer<std::int64_t, std::int64_t>);
    case Type::UINT64:
      return numeric(20, 0, append_uint64);
    case Type::FLOAT:
      return {"REAL", 700, 1021, append_float<float, std::uint32_t>};
    case Type::DOUBLE:
      return {"DOUBLE PRECISION", 701, 1022, append_float<double, std::uint64_t>};
    case Type::DECIMAL128:
      return decimal(type, append_decimal<arrow::Decimal128>);
    case Type::DECIMAL256:
      return decimal(type, append_decimal<arrow::Decimal256>);
    case Type::STRING:
      return text(append_bytes<arrow::StringArray>);
    case Type::BINARY:
      return bytea(append_bytes<arrow::BinaryArray>);
    case Type::FIXED_SIZE_BINARY:
      return bytea(append_bytes<arrow::FixedSizeBinaryArray>);
    case Type::DATE32:
      return {"DATE", 1082, 1182, append_date};
    case Type::TIMESTAMP:
      return {"TIMESTAMP", 1114, 1115, append_timestamp};
    case Type::TIME32:
    case Type::TIME64:
      return {"TIME", 1083, 1183, append_time};
    case Type::LIST:
    case Type::LARGE_LIST:
    case Type::MAP:
    case Type::STRUCT:
      return {"JSONB", 3802, 3807, append_jsonb};
    default:
      return text(append_as_text);
  }
}

bool ColumnType::is_text() const { return oid == kTextOid; }

bool ColumnType::can_copy_into(TypeOid other) const {
  constexpr TypeOid kTimestampOid = 1114;
  constexpr TypeOid kZonedTimestampOid = 1184;  // Its binary form is in UTC, as ours is.
  return other == oid || (is_text() && other == kVarcharOid) ||
         (oid == kTimestampOid && other == kZonedTimestampOid);
}

void append_copy_row(std::string& out, std::span<const ColumnType> types,
                     const arrow::ArrayVector& columns, std::int64_t row) {
  put(out, static_cast<std::int16_t>(types.size()));
  for (std::size_t i = 0; i < types.size(); ++i) append_field(out, types[i], *columns[i], row);
}

ArrayParameter::ArrayParameter(ColumnType type) : type_(std::move(type)) {
  // Dimensions, flags, element type, then the dimension's length and lower bound.
  for (const TypeOid word : {1U, 0U, type_.oid, 0U, 1U}) put(bytes_, word);
}

void ArrayParameter::append(const arrow::Array& column, std::int64_t row) {
  append_field(bytes_, type_, column, row);
  ++count_;
}

Parameter ArrayParameter::finish() && {
  overwrite(bytes_, kArrayCountOffset, count_);
  return {std::move(bytes_), type_.array_oid};
}

Parameter ArrayParameter::of_texts(std::span<const std::string_view> texts) {
  ArrayParameter array(text(nullptr));
  for (const std::string_view each : texts) {
    put(array.bytes_, static_cast<std::int32_t>(each.size()));
    array.bytes_ += each;
    ++array.count_;
  }
  return std::move(array).finish();
}

Parameter ArrayParameter::of_optional_texts(
    std::span<const std::optional<std::string_view>> texts) {
  ArrayParameter array(text(nullptr));
  for (const auto& each : texts) {
    put(array.bytes_, each ? static_cast<std::int32_t>(each->size()) : -1);
    array.bytes_ += each.value_or("");
    ++array.count_;
  }
  return std::move(array).finish();
}

Parameter ArrayParameter::of_integers(std::span<const std::int64_t> integers) {
  ArrayParameter array(bigint(nullptr));
  for (const std::int64_t each : integers) {
    put(array.bytes_, std::int32_t{sizeof each});
    put(array.bytes_, each);
    ++array.count_;
  }
  return std::move(array).finish();
}

}  // namespace penstock::postgres
