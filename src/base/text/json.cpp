#include "base/text/json.h"

#include <cmath>
#include <iterator>
#include <utility>

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <fmt/format.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "base/text/time.h"
#include "base/wide/wide_decimal.h"
#include "base/wide/wide_int.h"

namespace penstock {
namespace {

template <class ArrayType>
const ArrayType& as(const arrow::Array& array) {
  return static_cast<const ArrayType&>(array);
}

template <class Number>
void append_float(std::string& out, Number value) {
  if (std::isfinite(value)) {
    fmt::format_to(std::back_inserter(out), "{}", value);
  } else {
    out += std::isnan(value) ? R"("NaN")" : (value > 0 ? R"("Infinity")" : R"("-Infinity")");
  }
}

void append_bytes(std::string& out, std::string_view bytes) {
  out += '"';
  append_hex(out, bytes_of(bytes));
  out += '"';
}

// Arrow writes small decimals with an exponent, which loses the look of the column's scale.
template <class Decimal>
std::string plain_decimal(const arrow::Array& array, std::int64_t row) {
  const std::int32_t scale = static_cast<const arrow::DecimalType&>(*array.type()).scale();
  std::string text = Decimal(as<arrow::FixedSizeBinaryArray>(array).Value(row)).ToIntegerString();
  if (scale <= 0) return text == "0" ? text : text.append(static_cast<std::size_t>(-scale), '0');
  const auto places = static_cast<std::size_t>(scale);
  const std::size_t sign = text.starts_with('-') ? 1 : 0;
  if (text.size() - sign <= places) text.insert(sign, places + 1 - (text.size() - sign), '0');
  return text.insert(text.size() - places, ".");
}

template <class Item>
void append_joined(std::string& out, char open, char close, std::int64_t count, Item item) {
  out += open;
  for (std::int64_t i = 0; i < count; ++i) {
    if (i > 0) out += ',';
    item(i);
  }
  out += close;
}

void append_object(std::string& out, const arrow::FieldVector& fields,
                   const arrow::ArrayVector& columns, std::int64_t row, JsonNul nul) {
  append_joined(out, '{', '}', std::ssize(fields), [&](std::int64_t i) {
    append_json_string(out, fields[i]->name(), nul);
    out += ':';
    append_json_value(out, *columns[i], row, nul);
  });
}

template <class ListArray>
void append_list(std::string& out, const ListArray& list, std::int64_t row, JsonNul nul) {
  append_joined(out, '[', ']', list.value_length(row), [&](std::int64_t i) {
    append_json_value(out, *list.values(), list.value_offset(row) + i, nul);
  });
}

void append_map(std::string& out, const arrow::MapArray& map, std::int64_t row, JsonNul nul) {
  append_joined(out, '{', '}', map.value_length(row), [&](std::int64_t i) {
    std::string key;
    append_json_value(key, *map.keys(), map.value_offset(row) + i, nul);
    if (key.starts_with('"')) {
      out += key;
    } else {
      append_json_string(out, key, nul);
    }
    out += ':';
    append_json_value(out, *map.items(), map.value_offset(row) + i, nul);
  });
}

}  // namespace

std::string arrow_text(const arrow::Array& array, std::int64_t row) {
  if (auto text = time_text(array, row)) return *std::move(text);
  const auto scalar = array.GetScalar(row);
  return scalar.ok() ? (*scalar)->ToString() : scalar.status().message();
}

void append_json_string(std::string& out, std::string_view text, JsonNul nul) {
  std::string repaired;
  if (find_invalid_utf8(text) != std::string_view::npos) {
    repaired = repair_utf8(text);
    text = repaired;
  }
  out += '"';
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      (out += '\\') += c;
    } else if (c == '\n') {
      out += "\\n";
    } else if (c == '\0' && nul == JsonNul::kReplace) {
      out += "\uFFFD";
    } else if (static_cast<unsigned char>(c) < ' ') {
      fmt::format_to(std::back_inserter(out), "\\u{:04x}", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  out += '"';
}

void append_json_value(std::string& out, const arrow::Array& array, std::int64_t row, JsonNul nul) {
  using arrow::Type;
  if (array.IsNull(row)) {
    out += "null";
    return;
  }
  const arrow::DataType& type = *array.type();
  if (is_uint256(type)) return append_json_string(out, wide_value(array, row).to_decimal());
  if (is_int256(type)) return append_json_string(out, wide_value(array, row).to_signed_decimal());
  if (wide_decimal_size(type)) return append_json_string(out, wide_decimal_text(array, row));
  switch (type.id()) {
    case Type::INT64:
      out += fmt::format_int(as<arrow::Int64Array>(array).Value(row)).c_str();
      return;
    case Type::FLOAT:
      return append_float(out, as<arrow::FloatArray>(array).Value(row));
    case Type::DOUBLE:
      return append_float(out, as<arrow::DoubleArray>(array).Value(row));
    case Type::STRING:
      return append_json_string(out, as<arrow::StringArray>(array).GetView(row), nul);
    case Type::BINARY:
      return append_bytes(out, as<arrow::BinaryArray>(array).GetView(row));
    case Type::FIXED_SIZE_BINARY:
      return append_bytes(out, as<arrow::FixedSizeBinaryArray>(array).GetView(row));
    case Type::DECIMAL128:
      return append_json_string(out, plain_decimal<arrow::Decimal128>(array, row));
    case Type::DECIMAL256:
      return append_json_string(out, plain_decimal<arrow::Decimal256>(array, row));
    case Type::LIST:
      return append_list(out, as<arrow::ListArray>(array), row, nul);
    case Type::LARGE_LIST:
      return append_list(out, as<arrow::LargeListArray>(array), row, nul);
    case Type::MAP:
      return append_map(out, as<arrow::MapArray>(array), row, nul);
    case Type::STRUCT:
      return append_object(out, type.fields(), as<arrow::StructArray>(array).fields(), row, nul);
    default:
      if (type.id() == Type::BOOL || arrow::is_integer(type.id())) {
        out += arrow_text(array, row);
      } else {
        append_json_string(out, arrow_text(array, row), nul);
      }
  }
}

std::string unquoted_text(const arrow::Array& array, std::int64_t row) {
  if (array.type_id() == arrow::Type::STRING && array.IsValid(row))
    return repair_utf8(as<arrow::StringArray>(array).GetView(row));
  std::string text;
  append_json_value(text, array, row);
  std::erase(text, '"');
  return text;
}

void append_json_row(std::string& out, const arrow::RecordBatch& rows, std::int64_t row) {
  append_object(out, rows.schema()->fields(), rows.columns(), row, JsonNul::kEscape);
}

}  // namespace penstock
