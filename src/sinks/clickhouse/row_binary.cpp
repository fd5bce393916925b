#include "sinks/clickhouse/row_binary.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ranges>

#include <arrow/array.h>
#include <fmt/format.h>

#include "base/text/hex.h"
#include "base/text/json.h"
#include "base/text/text.h"
#include "base/wide/wide_decimal.h"
#include "sinks/clickhouse/exact_number.h"
#include "sinks/clickhouse/syntax.h"
#include "sinks/digits.h"

namespace penstock::sinks::clickhouse {
namespace {

using Kind = ColumnType::Kind;
using arrow::Type;

constexpr std::size_t kMaxShownBytes = 100;

std::unexpected<Error> misfit(std::string_view value, const ColumnType& type) {
  return fail(fmt::format("{} cannot hold {:?}{}", type.text, value.substr(0, kMaxShownBytes),
                          value.size() > kMaxShownBytes ? "..." : ""),
              "to round or convert it, use round or CAST in SQL; to keep it, give the column "
              "another type with ALTER TABLE");
}

// `spare` holds the text if the array does not.
std::string_view text_of(const arrow::Array& array, std::int64_t row, std::string& spare) {
  const arrow::DataType& type = *array.type();
  if (arrow::is_binary_like(type.id())) {
    return static_cast<const arrow::BinaryArray&>(array).GetView(row);
  }
  if (arrow::is_large_binary_like(type.id())) {
    return static_cast<const arrow::LargeBinaryArray&>(array).GetView(row);
  }
  if (type.id() == Type::FIXED_SIZE_BINARY) {
    return static_cast<const arrow::FixedSizeBinaryArray&>(array).GetView(row);
  }
  if (wide_decimal_size(type)) return wide_decimal_text(array, row);
  if (type.id() == Type::DOUBLE) {
    return spare = fmt::to_string(static_cast<const arrow::DoubleArray&>(array).Value(row));
  }
  if (type.id() == Type::FLOAT) {
    return spare = fmt::to_string(static_cast<const arrow::FloatArray&>(array).Value(row));
  }
  append_json_value(spare, array, row);
  return spare.starts_with('"') ? std::string_view(spare).substr(1, spare.size() - 2) : spare;
}

template <class Float>
bool append_float(std::string& out, std::string_view text) {
  Float number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
  if (error != std::errc() || end != text.end()) return false;
  const auto digits = Digits::parse(text);
  return digits ? reads_back<Float>(*digits) : !std::isfinite(number);
}

bool append_uuid(std::string& out, std::string_view text) {
  std::string digits(text);
  std::erase(digits, '-');
  std::array<std::uint8_t, 16> bytes{};
  if (!decode_hex(digits, bytes)) return false;
  out.append(bytes.rbegin() + 8, bytes.rend());
  out.append(bytes.rbegin(), bytes.rbegin() + 8);
  return true;
}

bool append_exact(std::string& out, std::string_view text, const ColumnType& type) {
  if (type.kind == Kind::kBool && (text == "true" || text == "false")) {
    text = text == "true" ? "1" : "0";
  }
  auto number = ExactNumber::parse(text);
  if (!number && (type.kind == Kind::kDate || type.kind == Kind::kDateTime)) {
    number = ExactNumber::parse_time(text);
  }
  return number && number->append_as(type, out);
}

// An array, map or tuple cannot be Nullable, so there NULL is no elements, or NULL in each.
Result<> append_null(std::string& out, const ColumnType& type) {
  if (type.is_nullable) {
    out += '\1';
  } else if (type.kind == Kind::kArray || type.kind == Kind::kMap) {
    append_length(out, 0);
  } else if (type.kind == Kind::kTuple) {
    for (const ColumnType& child : type.children) TRY(append_null(out, child));
  } else {
    return fail(fmt::format("{} cannot hold NULL", type.text),
                "use coalesce in SQL, or make the column Nullable with ALTER TABLE");
  }
  return {};
}

bool append_text(std::string& out, std::string_view text, const ColumnType& type);

// Reads an array or tuple as ClickHouse writes them, such as [('a',1),(NULL,2)].
bool append_elements(std::string& out, std::string_view text, const ColumnType& type) {
  const bool is_array = type.kind == Kind::kArray;
  if (!text.starts_with(is_array ? '[' : '(') || !text.ends_with(is_array ? ']' : ')'))
    return false;
  const auto items = split_list(text.substr(1, text.size() - 2));
  if (!items || (!is_array && items->size() != type.children.size())) return false;
  if (is_array) append_length(out, items->size());
  for (const auto [place, item] : std::views::enumerate(*items)) {
    const ColumnType& child = type.children[is_array ? 0 : place];
    if (equals_ignoring_case(item, "NULL")) {
      if (!append_null(out, child)) return false;
      continue;
    }
    if (child.is_nullable) out += '\0';
    const bool is_boolean = child.kind == Kind::kInteger && (item == "true" || item == "false");
    const std::string value = is_boolean ? std::string(1, "01"[item == "true"]) : unquote(item);
    if (!append_text(out, value, child)) return false;
  }
  return true;
}

bool append_text(std::string& out, std::string_view text, const ColumnType& type) {
  switch (type.kind) {
    case Kind::kString:
    case Kind::kJson:
      if (type.bytes == 0) {
        append_string(out, text);
        return true;
      }
      if (text.size() > type.bytes) return false;
      out.append(text).append(type.bytes - text.size(), '\0');
      return true;
    case Kind::kFloat:
      return type.bytes == 4 ? append_float<float>(out, text) : append_float<double>(out, text);
    case Kind::kEnum: {
      const auto label = type.labels.find(text);
      if (label == type.labels.end()) return false;
      out.append(reinterpret_cast<const char*>(&label->second), type.bytes);
      return true;
    }
    case Kind::kUuid:
      return append_uuid(out, text);
    case Kind::kArray:
    case Kind::kTuple:
      return append_elements(out, trim(text), type);
    case Kind::kMap:
    case Kind::kUnknown:
      return false;
    default:
      return append_exact(out, text, type);
  }
}

// A named tuple takes fields by name if it can, and otherwise in order, as ClickHouse's CAST does.
// -1 if only some names match.
int field_for(const arrow::StructType& from, const ColumnType& to, std::size_t place) {
  const auto is_field = [&](const std::string& name) { return from.GetFieldIndex(name) >= 0; };
  if (std::ranges::none_of(to.names, is_field)) return static_cast<int>(place);
  return place < to.names.size() ? from.GetFieldIndex(to.names[place]) : -1;
}

template <class List>
Result<> append_list(std::string& out, const List& list, std::int64_t row, const ColumnType& type) {
  append_length(out, list.value_length(row));
  for (std::int64_t at = list.value_offset(row); at < list.value_offset(row + 1); ++at) {
    TRY(append_value(out, *list.values(), at, type.children.front()));
  }
  return {};
}

Result<> append_nested(std::string& out, const arrow::Array& array, std::int64_t row,
                       const ColumnType& type) {
  if (array.type_id() == Type::LARGE_LIST) {
    return append_list(out, static_cast<const arrow::LargeListArray&>(array), row, type);
  }
  if (array.type_id() != Type::STRUCT) {
    return append_list(out, static_cast<const arrow::ListArray&>(array), row, type);
  }
  const auto& members = static_cast<const arrow::StructArray&>(array);
  for (std::size_t place = 0; place < type.children.size(); ++place) {
    const int field = field_for(*members.struct_type(), type, place);
    TRY(append_value(out, *members.field(field), row, type.children[place]));
  }
  return {};
}

// For a column of numbers or times that does not hold the double's every digit.
bool append_without_noise(std::string& out, double number, const ColumnType& type) {
  if (type.kind != Kind::kFloat) return append_exact(out, without_noise(number), type);
  if (!fits_float(number)) return false;
  const auto narrow = static_cast<float>(number);
  out.append(reinterpret_cast<const char*>(&narrow), sizeof narrow);
  return true;
}

bool is_exact(Kind kind) {
  return kind == Kind::kInteger || kind == Kind::kBool || kind == Kind::kDecimal ||
         kind == Kind::kDate || kind == Kind::kDateTime;
}

bool can_convert_fields(const arrow::StructType& from, const ColumnType& to) {
  if (from.num_fields() != std::ssize(to.children)) return false;
  for (std::size_t place = 0; place < to.children.size(); ++place) {
    const int field = field_for(from, to, place);
    if (field < 0 || !can_convert(*from.field(field)->type(), to.children[place])) return false;
  }
  return true;
}

void skip_length(std::string_view& bytes) {
  while (static_cast<std::uint8_t>(bytes.front()) >= 0x80) bytes.remove_prefix(1);
  bytes.remove_prefix(1);
}

}  // namespace

void append_length(std::string& out, std::uint64_t length) {
  for (; length >= 0x80; length >>= 7U) out += static_cast<char>(length | 0x80U);
  out += static_cast<char>(length);
}

void append_string(std::string& out, std::string_view text) {
  append_length(out, text.size());
  out += text;
}

bool can_convert(const arrow::DataType& from, const ColumnType& to) {
  if (to.holds(Kind::kUnknown)) return false;
  if (from.id() == Type::NA || to.kind == Kind::kString || to.kind == Kind::kJson) return true;
  if (arrow::is_string(from.id())) return !to.holds(Kind::kMap);
  if (from.id() == Type::STRUCT) {
    return to.kind == Kind::kTuple &&
           can_convert_fields(static_cast<const arrow::StructType&>(from), to);
  }
  if (arrow::is_list_like(from.id())) {
    return (to.kind == Kind::kArray || to.kind == Kind::kMap) &&
           can_convert(*from.field(0)->type(), to.children.front());
  }
  if (from.id() == Type::DURATION) return to.kind == Kind::kInteger;
  if (arrow::is_temporal(from.id())) return is_exact(to.kind);
  if (from.id() == Type::BOOL) return to.kind == Kind::kInteger || to.kind == Kind::kBool;
  const bool is_number = arrow::is_numeric(from.id()) || arrow::is_decimal(from.id()) ||
                         wide_division(from) || wide_decimal_size(from);
  return is_number && to.kind != Kind::kDate && (is_exact(to.kind) || to.kind == Kind::kFloat);
}

Result<> append_value(std::string& out, const arrow::Array& array, std::int64_t row,
                      const ColumnType& type) {
  if (array.IsNull(row)) return append_null(out, type);
  if (type.is_nullable) out += '\0';
  if (!type.children.empty() && arrow::is_nested(array.type_id())) {
    return append_nested(out, array, row, type);
  }
  if (type.kind == Kind::kFloat &&
      array.type_id() == (type.bytes == 4 ? Type::FLOAT : Type::DOUBLE)) {
    const auto width = static_cast<std::int64_t>(type.bytes);
    out.append(array.data()->GetValues<char>(1, (array.offset() + row) * width), type.bytes);
    return {};
  }
  std::string spare;
  const std::size_t start = out.size();
  const auto number = is_exact(type.kind) ? ExactNumber::read(array, row) : std::nullopt;
  if (number ? number->append_as(type, out) : append_text(out, text_of(array, row, spare), type)) {
    return {};
  }
  out.resize(start);
  if (array.type_id() == Type::DOUBLE && (is_exact(type.kind) || type.kind == Kind::kFloat) &&
      append_without_noise(out, static_cast<const arrow::DoubleArray&>(array).Value(row), type)) {
    return {};
  }
  spare.clear();
  return misfit(text_of(array, row, spare), type);
}

void append_blank(std::string& out, const ColumnType& type) {
  if (type.is_nullable) {
    out += '\1';
  } else if (type.kind == Kind::kTuple) {
    for (const ColumnType& child : type.children) append_blank(out, child);
  } else if (type.kind == Kind::kEnum && !type.labels.empty()) {
    append_text(out, type.labels.begin()->first, type);
  } else if (type.kind == Kind::kJson) {
    append_string(out, "{}");
  } else {
    out.append(std::max<std::size_t>(type.bytes, 1), '\0');
  }
}

std::string literal_of(std::string_view bytes, const ColumnType& type) {
  if (type.is_nullable) bytes.remove_prefix(1);
  if (type.bytes == 0) skip_length(bytes);
  std::string literal = quote_text(bytes);
  if (type.kind == Kind::kString) return literal;
  if (type.kind == Kind::kDate) {
    return fmt::format("toDate32('1970-01-01') + reinterpretAsInt32({})", literal);
  }
  if (type.kind == Kind::kEnum)
    return fmt::format("reinterpretAsInt{}({})", 8 * type.bytes, literal);
  return fmt::format("reinterpret({}, {})", literal, quote_text(type.text));
}

}  // namespace penstock::sinks::clickhouse
