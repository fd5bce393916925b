#include "avro/encoder.h"

#include <algorithm>
#include <array>

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include "avro/binary.h"
#include "base/text/json.h"
#include "base/text/text.h"
#include "sql/numbers/rules.h"

namespace penstock::avro {
namespace {

using arrow::Type;

// Avro has no unsigned or wider integers.
bool is_written_as_decimal(const sql::Type& type) {
  return type->id() == Type::UINT64 || sql::is_decimal(type) || sql::is_big(type);
}

Result<std::string> nullable_type(const sql::Type& type, const std::string& name);

// Each record is named by its path, so that no two have one name and none changes with another.
Result<std::string> record_type(const arrow::FieldVector& fields, const std::string& path) {
  std::string members;
  for (const auto& field : fields) {
    if (!RE2::FullMatch(field->name(), "[A-Za-z_][A-Za-z0-9_]*")) {
      return fail(fmt::format("Avro does not allow the name {:?}", field->name()),
                  "in SQL, give it one of letters, digits and _ that begins with no digit");
    }
    members +=
        fmt::format(R"({}{{"name":"{}","type":{},"default":null}})", members.empty() ? "" : ",",
                    field->name(), TRY(nullable_type(field->type(), path + '.' + field->name())));
  }
  return fmt::format(R"({{"type":"record","name":"Value","namespace":"{}","fields":[{}]}})", path,
                     members);
}

Result<std::string> plain_type(const sql::Type& type, const std::string& path) {
  if (is_written_as_decimal(type)) {
    const auto [precision, scale] = sql::numbers::size_of(type);
    // With a negative scale, the text has the zeros.
    return fmt::format(R"({{"type":"bytes","logicalType":"decimal","precision":{},"scale":{}}})",
                       precision - std::min(scale, 0), std::max(scale, 0));
  }
  if (sql::is_integer(type)) {
    return type->id() == Type::INT64 || type->id() == Type::UINT32 ? R"("long")" : R"("int")";
  }
  switch (type->id()) {
    case Type::BOOL:
      return R"("boolean")";
    case Type::FLOAT:
      return R"("float")";
    case Type::DOUBLE:
      return R"("double")";
    case Type::BINARY:
    case Type::FIXED_SIZE_BINARY:
      return R"("bytes")";
    case Type::DATE32:
      return R"({"type":"int","logicalType":"date"})";
    case Type::TIMESTAMP: {
      constexpr std::array kUnits{"millis", "millis", "micros", "nanos"};
      return fmt::format(R"({{"type":"long","logicalType":"timestamp-{}"}})",
                         kUnits.at(static_cast<const arrow::TimestampType&>(*type).unit()));
    }
    case Type::STRUCT:
      return record_type(type->fields(), path);
    case Type::LIST:
    case Type::LARGE_LIST:
      return fmt::format(R"({{"type":"array","items":{}}})",
                         TRY(nullable_type(type->field(0)->type(), path)));
    case Type::MAP:
      return fmt::format(R"({{"type":"map","values":{}}})",
                         TRY(nullable_type(type->field(0)->type()->field(1)->type(), path)));
    default:
      return R"("string")";
  }
}

Result<std::string> nullable_type(const sql::Type& type, const std::string& name) {
  return fmt::format(R"(["null",{}])", TRY(plain_type(type, name)));
}

template <class ArrayType>
const ArrayType& as(const arrow::Array& array) {
  return static_cast<const ArrayType&>(array);
}

void append_value(std::string& out, const arrow::Array& column, std::int64_t row);

// `keys` is null for an array.
void append_elements(std::string& out, const arrow::Array* keys, const arrow::Array& values,
                     std::int64_t first, std::int64_t count) {
  if (count > 0) write_long(out, count);
  for (std::int64_t i = first; i < first + count; ++i) {
    if (keys != nullptr) write_bytes(out, unquoted_text(*keys, i));
    append_value(out, values, i);
  }
  write_long(out, 0);
}

void append_value(std::string& out, const arrow::Array& column, std::int64_t row) {
  write_long(out, column.IsNull(row) ? 0 : 1);
  if (column.IsNull(row)) return;
  switch (column.type_id()) {
    case Type::BOOL:
      out += static_cast<char>(as<arrow::BooleanArray>(column).Value(row));
      return;
    case Type::INT64:
      return write_long(out, as<arrow::Int64Array>(column).Value(row));
    case Type::FLOAT:
      return write_real(out, as<arrow::FloatArray>(column).Value(row));
    case Type::DOUBLE:
      return write_real(out, as<arrow::DoubleArray>(column).Value(row));
    case Type::BINARY:
      return write_bytes(out, as<arrow::BinaryArray>(column).GetView(row));
    case Type::FIXED_SIZE_BINARY:
      return write_bytes(out, as<arrow::FixedSizeBinaryArray>(column).GetView(row));
    case Type::DATE32:
      return write_long(out, as<arrow::Date32Array>(column).Value(row));
    case Type::TIMESTAMP: {
      // Seconds that would overflow lie 290 million years away.
      constexpr std::int64_t kMostSeconds = INT64_MAX / 1000;
      const std::int64_t ticks = as<arrow::TimestampArray>(column).Value(row);
      const auto unit = static_cast<const arrow::TimestampType&>(*column.type()).unit();
      return write_long(out, unit == arrow::TimeUnit::SECOND
                                 ? std::clamp(ticks, -kMostSeconds, kMostSeconds) * 1000
                                 : ticks);
    }
    case Type::STRUCT:
      for (const auto& field : as<arrow::StructArray>(column).fields())
        append_value(out, *field, row);
      return;
    case Type::LIST: {
      const auto& lists = as<arrow::ListArray>(column);
      return append_elements(out, nullptr, *lists.values(), lists.value_offset(row),
                             lists.value_length(row));
    }
    case Type::LARGE_LIST: {
      const auto& lists = as<arrow::LargeListArray>(column);
      return append_elements(out, nullptr, *lists.values(), lists.value_offset(row),
                             lists.value_length(row));
    }
    case Type::MAP: {
      const auto& maps = as<arrow::MapArray>(column);
      return append_elements(out, maps.keys().get(), *maps.items(), maps.value_offset(row),
                             maps.value_length(row));
    }
    default:
      std::string text = unquoted_text(column, row);
      if (is_written_as_decimal(column.type())) {
        std::erase(text, '.');
        return write_bytes(out, decimal_bytes(text));
      }
      if (sql::is_integer(column.type())) return write_long(out, parse_int64(text).value());
      return write_bytes(out, text);
  }
}

}  // namespace

Result<std::string> schema_for(const arrow::Schema& columns) {
  return record_type(columns.fields(), "penstock");
}

void append_row(std::string& out, const arrow::RecordBatch& rows, std::int64_t row) {
  for (const auto& column : rows.columns()) append_value(out, *column, row);
}

}  // namespace penstock::avro
