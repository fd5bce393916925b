#include "sinks/clickhouse/column_type.h"

#include <algorithm>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "base/wide/wide_int.h"
#include "sinks/clickhouse/syntax.h"

namespace penstock::sinks::clickhouse {
namespace {

using Kind = ColumnType::Kind;

constexpr int kMaxDecimalDigits = 76;
constexpr int kMaxFixedBytes = 0xff'ffff;

// -1 unless the argument is a number from 0 to `most`.
int number_at(const Call& call, std::size_t place, int most) {
  if (place >= call.arguments.size()) return -1;
  const std::int64_t number = parse_int64(call.arguments[place]).value_or(-1);
  return number < 0 || number > most ? -1 : static_cast<int>(number);
}

ColumnType decimal_type(const Call& call) {
  const int precision = number_at(call, 0, kMaxDecimalDigits);
  const int scale = number_at(call, 1, precision);
  if (scale < 0) return {};
  std::size_t bytes = 4;
  for (const int most : {9, 18, 38}) bytes *= precision > most ? 2 : 1;
  return {Kind::kDecimal, bytes, true, scale, precision};
}

ColumnType enum_type(const Call& call) {
  ColumnType type{Kind::kEnum, call.name == "Enum8" ? 1U : 2U};
  for (std::string_view item : call.arguments) {
    std::string label = take_word(item);
    const auto number = parse_int64(trim(item.substr(item.find('=') + 1)));
    if (!number) return {};
    type.labels.emplace(std::move(label), static_cast<std::int16_t>(*number));
  }
  return type;
}

ColumnType tuple_type(const Call& call) {
  ColumnType type{Kind::kTuple};
  for (const std::string_view item : call.arguments) {
    std::string_view rest = item;
    std::string name = take_word(rest);
    const bool is_named = !rest.empty() && !rest.starts_with('(');
    if (is_named) type.names.push_back(std::move(name));
    type.children.push_back(ColumnType::parse(is_named ? rest : item));
  }
  return type;
}

ColumnType plain_type(std::string_view name) {
  for (const std::size_t bytes : {1, 2, 4, 8, 16, 32}) {
    if (name == fmt::format("Int{}", bytes * 8)) return {Kind::kInteger, bytes, true};
    if (name == fmt::format("UInt{}", bytes * 8)) return {Kind::kInteger, bytes};
  }
  if (name == "Bool") return {Kind::kBool, 1};
  if (name == "Float32") return {Kind::kFloat, 4};
  if (name == "Float64") return {Kind::kFloat, 8};
  if (name == "Date") return {Kind::kDate, 2};
  if (name == "Date32") return {Kind::kDate, 4, true};
  if (name == "DateTime") return {Kind::kDateTime, 4};
  if (name == "String") return {Kind::kString};
  if (name == "JSON") return {Kind::kJson};
  if (name == "UUID") return {Kind::kUuid, 16};
  return {};
}

ColumnType bare_type(const Call& call) {
  const auto& [name, arguments] = call;
  if (name == "Decimal") return decimal_type(call);
  if (name == "Enum8" || name == "Enum16") return enum_type(call);
  if (name == "Tuple" && !arguments.empty()) return tuple_type(call);
  if (name == "Array" && arguments.size() == 1) {
    return {.kind = Kind::kArray, .children = {ColumnType::parse(arguments[0])}};
  }
  if (name == "Map" && arguments.size() == 2) {
    return {.kind = Kind::kMap, .children = {tuple_type(call)}};
  }
  if (const int scale = number_at(call, 0, 9); name == "DateTime64" && scale >= 0) {
    return {Kind::kDateTime, 8, true, scale};
  }
  if (const int bytes = number_at(call, 0, kMaxFixedBytes); name == "FixedString" && bytes > 0) {
    return {Kind::kString, static_cast<std::size_t>(bytes)};
  }
  return plain_type(name);
}

std::string time_type(arrow::TimeUnit::type unit) {
  if (unit == arrow::TimeUnit::SECOND) return "DateTime";
  return fmt::format("DateTime64({})", 3 * static_cast<int>(unit));
}

std::string scalar_type_for(const arrow::DataType& type) {
  using arrow::Type;
  if (is_uint256(type)) return "UInt256";
  if (is_int256(type)) return "Int256";
  if (arrow::is_signed_integer(type.id())) return fmt::format("Int{}", type.bit_width());
  if (arrow::is_unsigned_integer(type.id())) return fmt::format("UInt{}", type.bit_width());
  if (const auto* decimal = dynamic_cast<const arrow::DecimalType*>(&type)) {
    return fmt::format("Decimal({}, {})", decimal->precision(), std::max(decimal->scale(), 0));
  }
  switch (type.id()) {
    case Type::BOOL:
      return "UInt8";
    case Type::HALF_FLOAT:
    case Type::FLOAT:
      return "Float32";
    case Type::DOUBLE:
      return "Float64";
    case Type::FIXED_SIZE_BINARY:
      return fmt::format("FixedString({})", type.byte_width());
    case Type::DATE32:
      return "Date";
    case Type::DATE64:
      return "DateTime";
    case Type::TIMESTAMP:
      return time_type(static_cast<const arrow::TimestampType&>(type).unit());
    case Type::TIME32:
      return time_type(static_cast<const arrow::TimeType&>(type).unit());
    case Type::TIME64:
      return "DateTime64(9)";
    case Type::DURATION:
      return "Int64";
    default:
      return "String";
  }
}

}  // namespace

ColumnType ColumnType::parse(std::string_view text) {
  const Call call = leading_call(text);
  const bool is_wrapper = call.name == "Nullable" || call.name == "LowCardinality" ||
                          call.name == "SimpleAggregateFunction";
  if (is_wrapper && !call.arguments.empty()) {
    ColumnType type = parse(call.arguments.back());
    type.is_nullable |= call.name == "Nullable";
    return type;
  }
  ColumnType type = bare_type(call);
  type.text = trim(text);
  return type;
}

bool ColumnType::holds(Kind wanted) const {
  return kind == wanted ||
         std::ranges::any_of(children, [&](const auto& child) { return child.holds(wanted); });
}

std::string type_for(const arrow::DataType& type, bool is_nullable) {
  if (const auto* map = dynamic_cast<const arrow::MapType*>(&type)) {
    return fmt::format("Map({}, {})", type_for(*map->key_type(), false),
                       type_for(*map->item_type(), map->item_field()->nullable()));
  }
  if (arrow::is_list_like(type.id())) {
    return fmt::format("Array({})", type_for(*type.field(0)->type(), type.field(0)->nullable()));
  }
  if (type.id() == arrow::Type::STRUCT && type.num_fields() > 0) {
    std::vector<std::string> members;
    for (const auto& field : type.fields()) {
      members.push_back(quote_name(field->name()) + " " +
                        type_for(*field->type(), is_nullable || field->nullable()));
    }
    return fmt::format("Tuple({})", fmt::join(members, ", "));
  }
  const std::string scalar = scalar_type_for(type);
  return is_nullable ? fmt::format("Nullable({})", scalar) : scalar;
}

}  // namespace penstock::sinks::clickhouse
