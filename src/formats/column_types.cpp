#include "formats/column_types.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include <arrow/buffer.h>
#include <arrow/extension_type.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "base/wide/wide_decimal.h"
#include "base/wide/wide_int.h"
#include "sql/numbers/rules.h"

namespace penstock::inline formats {
namespace {

std::vector<std::pair<std::string, sql::Type>> named_types() {
  return {{"int8", arrow::int8()},
          {"int16", arrow::int16()},
          {"int32", arrow::int32()},
          {"int64", arrow::int64()},
          {"int256", int256_type()},
          {"uint8", arrow::uint8()},
          {"uint16", arrow::uint16()},
          {"uint32", arrow::uint32()},
          {"uint64", arrow::uint64()},
          {"uint256", uint256_type()},
          {"float32", arrow::float32()},
          {"float64", arrow::float64()},
          {"string", arrow::utf8()},
          {"boolean", arrow::boolean()},
          {"timestamp", arrow::timestamp(arrow::TimeUnit::MICRO)},
          {"decimal128", arrow::decimal128(38, 9)},
          {"decimal256", arrow::decimal256(38, 9)}};
}

// Arrow's names, as Turbo's `schema_override` has them, and those of types that no file infers.
sql::Type type_with_other_name(std::string_view lower) {
  const auto is_one_of = [&](std::string_view names) {
    return std::ranges::contains(split(names, ' '), lower);
  };
  if (is_one_of("utf8 largeutf8 utf8view")) return arrow::utf8();
  if (is_one_of("bytes binary largebinary")) return arrow::binary();
  if (is_one_of("date date32")) return arrow::date32();
  if (lower == "bool") return arrow::boolean();
  if (!lower.starts_with("timestamp(")) return nullptr;
  return arrow::timestamp(lower.contains("nano") ? arrow::TimeUnit::NANO : arrow::TimeUnit::MICRO);
}

// Replaces what is neither a list nor a struct. Null if `replace` gives null for any.
sql::Type with_leaves(const arrow::Field& whole,
                      const std::function<sql::Type(const arrow::Field&)>& replace) {
  const sql::Type& type = whole.type();
  const bool is_list = arrow::is_list(type->id()) && type->id() != arrow::Type::MAP;
  if (!is_list && type->id() != arrow::Type::STRUCT) return replace(whole);
  arrow::FieldVector fields;
  for (const auto& field : type->fields()) {
    const sql::Type inner = with_leaves(*field, replace);
    if (!inner) return nullptr;
    fields.push_back(arrow::field(field->name(), inner));
  }
  return is_list ? arrow::list(fields.front()->type()) : arrow::struct_(fields);
}

sql::Type supported_leaf(const arrow::Field& leaf) {
  using enum arrow::Type::type;
  const sql::Type& type = leaf.type();
  const arrow::Type::type id = type->id();
  if (id == DICTIONARY) {
    return supported_type(static_cast<const arrow::DictionaryType&>(*type).value_type());
  }
  if (wide_decimal_size(*type)) return type;
  if (id == EXTENSION) {
    return supported_type(static_cast<const arrow::ExtensionType&>(*type).storage_type());
  }
  if (id == NA || id == STRING || id == LARGE_STRING || id == STRING_VIEW) return arrow::utf8();
  if (id == BINARY || id == LARGE_BINARY || id == BINARY_VIEW || id == FIXED_SIZE_BINARY) {
    return arrow::binary();
  }
  if (id == DECIMAL32 || id == DECIMAL64) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(*type);
    return arrow::decimal128(decimal.precision(), decimal.scale());
  }
  if (id == HALF_FLOAT) return arrow::float32();
  if (id == DATE64) return arrow::date32();
  if (id == TIME32 || id == TIME64) return arrow::time64(arrow::TimeUnit::NANO);
  if (id == TIMESTAMP) {
    // A zone says only how to show the moment.
    const auto& timestamp = static_cast<const arrow::TimestampType&>(*type);
    return timestamp.timezone().empty() ? type : arrow::timestamp(timestamp.unit(), "UTC");
  }
  const bool is_ours = id == BOOL || id == DATE32 || id == DURATION || arrow::is_numeric(id) ||
                       arrow::is_decimal(id);
  return is_ours ? type : nullptr;
}

// No column has a fixed-size binary type, so in the stored form two of them stand for these.
sql::Type swap_wide_types(const arrow::Field& leaf) {
  const sql::Type& type = leaf.type();
  for (const auto& [wide, width] : {std::pair(uint256_type(), 32), std::pair(int256_type(), 33)}) {
    if (type->Equals(wide)) return arrow::fixed_size_binary(width);
    if (type->Equals(arrow::fixed_size_binary(width))) return wide;
  }
  return type;
}

// Arrow gives a wide decimal back as text, with the name of its type beside it.
sql::Type stored_leaf(const arrow::Field& leaf) {
  if (!leaf.HasMetadata()) return swap_wide_types(leaf);
  const std::string name = leaf.metadata()->Get("ARROW:extension:name").ValueOr("");
  DecimalSize size;
  const bool is_decimal =
      RE2::FullMatch(name, R"(penstock\.decimal\((\d+),(\d+)\))", &size.precision, &size.scale);
  return is_decimal ? wide_decimal_type(size) : leaf.type();
}

}  // namespace

Result<sql::Type> type_named(std::string_view name) {
  const std::string lower = ascii_lower(trim(name));
  std::vector<std::string> names;
  for (auto& [known, type] : named_types()) {
    if (known == lower) return type;
    names.push_back(std::move(known));
  }
  if (sql::Type type = type_with_other_name(lower)) return type;
  std::string bits;
  int precision = 0;
  int scale = 0;
  if (!RE2::FullMatch(lower, R"(decimal(128|256|) *\( *(\d+) *, *(\d+) *\))", &bits, &precision,
                      &scale)) {
    return fail(fmt::format("unknown type '{}'", name), suggest(lower, names));
  }
  const int most = bits.empty() ? kMaxWideDecimalDigits : bits == "128" ? 38 : 76;
  if (precision < 1 || precision > most || scale > precision) {
    return fail(
        fmt::format("decimal{} has 1 to {} digits, and no more places than digits", bits, most));
  }
  return bits == "256" ? arrow::decimal256(precision, scale)
                       : sql::numbers::decimal_type({precision, scale});
}

std::string name_of_type(const sql::Type& type) {
  for (const auto& [name, known] : named_types()) {
    if (known->Equals(type) && !sql::is_decimal(type)) return name;
  }
  if (wide_decimal_size(*type)) return ascii_lower(sql::type_name(type));
  return sql::is_decimal(type) ? type->ToString() : sql::type_name(type);
}

sql::Type supported_type(const sql::Type& type) { return with_leaves({"", type}, supported_leaf); }

sql::Type type_for_both(const sql::Type& left, const sql::Type& right) {
  if (left->Equals(right)) return left;
  auto options = arrow::Field::MergeOptions::Permissive();
  options.promote_integer_to_float = false;
  options.promote_decimal_to_float = false;
  options.promote_binary = false;
  const auto merged = arrow::field("", left)->MergeWith(arrow::field("", right), options);
  return merged.ok() ? (*merged)->type() : nullptr;
}

Result<std::string> encode_columns(const arrow::FieldVector& columns) {
  const arrow::Schema schema(with_leaves({"", arrow::struct_(columns)}, swap_wide_types)->fields());
  return TRY(arrow::ipc::SerializeSchema(schema))->ToHexString();
}

Result<arrow::FieldVector> decode_columns(std::string_view encoded) {
  std::string bytes;
  for (; encoded.size() >= 2; encoded.remove_prefix(2)) {
    bytes += static_cast<char>((hex_digit_value(encoded[0]) * 16) + hex_digit_value(encoded[1]));
  }
  arrow::io::BufferReader input(arrow::Buffer::FromString(std::move(bytes)));
  arrow::ipc::DictionaryMemo none;
  const auto schema = TRY(arrow::ipc::ReadSchema(&input, &none));
  return with_leaves({"", arrow::struct_(schema->fields())}, stored_leaf)->fields();
}

}  // namespace penstock::inline formats
