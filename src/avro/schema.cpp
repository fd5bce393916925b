#include "avro/schema.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <ranges>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "avro/binary.h"
#include "base/text/text.h"
#include "base/text/time.h"
#include "base/wide/wide_decimal.h"
#include "formats/json_cells.h"
#include "formats/json_row.h"
#include "sql/numbers/rules.h"

namespace penstock::avro {
namespace {

using enum Schema::Kind;

constexpr std::int64_t kMostWeight = 20'000;
constexpr std::size_t kMostNamedTypes = 1000;
// A default may hold others, and so grow far beyond the text of the schema.
constexpr std::size_t kMostDefaultBytes = std::size_t{16} << 10U;
// In the order of their kinds.
constexpr auto kTypeNames =
    std::to_array<std::string_view>({"null", "boolean", "int", "long", "float", "double", "bytes",
                                     "string", "fixed", "enum", "record", "array", "map"});

std::string_view text_at(const Cell& object, std::string_view key) {
  const Cell* member = member_named(object, key);
  return member == nullptr ? "" : member->text;
}

std::vector<std::string> texts_at(const Cell& object, std::string_view key) {
  const Cell* list = member_named(object, key);
  if (list == nullptr) return {};
  return list->members | std::views::transform(&Cell::text) |
         std::ranges::to<std::vector<std::string>>();
}

// One that is unknown, or on the wrong type, is ignored, as the specification says.
Result<> read_logical_type(const Cell& written, Schema& schema) {
  using arrow::TimeUnit;
  const std::string_view name = text_at(written, "logicalType");
  if (name == "decimal" && (schema.kind == kBytes || schema.kind == kFixed)) {
    const std::int64_t precision = parse_int64(text_at(written, "precision")).value_or(0);
    const std::int64_t scale = parse_int64(text_at(written, "scale")).value_or(0);
    if (precision < 1 || precision > kMaxWideDecimalDigits || scale < 0 || scale > precision) {
      return fail(fmt::format("a decimal must have 1 to {} digits, and no more places than digits",
                              kMaxWideDecimalDigits));
    }
    schema.logical =
        sql::numbers::decimal_type({static_cast<int>(precision), static_cast<int>(scale)});
  }
  if (name == "date" && schema.kind == kInt) schema.logical = arrow::date32();
  if (name == "time-millis" && schema.kind == kInt) schema.nanos_per_tick = kNanosPerMilli;
  if (name == "time-micros" && schema.kind == kLong) schema.nanos_per_tick = kNanosPerMicro;
  if (schema.nanos_per_tick > 0) schema.logical = arrow::time64(TimeUnit::NANO);
  for (const auto& [ending, unit] :
       {std::pair("millis", TimeUnit::MILLI), std::pair("micros", TimeUnit::MICRO),
        std::pair("nanos", TimeUnit::NANO)}) {
    if (schema.kind != kLong) break;
    if (name == fmt::format("timestamp-{}", ending)) schema.logical = arrow::timestamp(unit, "UTC");
    if (name == fmt::format("local-timestamp-{}", ending)) schema.logical = arrow::timestamp(unit);
  }
  return {};
}

// A default's bytes are the code points of a string.
std::string bytes_of_default(std::string_view text) {
  std::string bytes;
  for (const char c : text) {
    if (!is_utf8_continuation(c)) {
      bytes += c;
    } else if (!bytes.empty()) {
      bytes.back() = static_cast<char>((static_cast<unsigned>(bytes.back()) << 6U) |
                                       (static_cast<unsigned>(c) & 0x3fU));
    }
  }
  return bytes;
}

// False if it is no value of that type, or too large.
bool encode_default(const Schema& schema, const Cell& value, std::string& out) {
  if (out.size() > kMostDefaultBytes) return false;
  switch (schema.kind) {
    case kNull:
      return value.kind == Cell::Kind::kNull;
    case kBoolean:
      out += static_cast<char>(value.text == "true");
      return value.kind == Cell::Kind::kBoolean;
    case kInt:
    case kLong:
      write_long(out, parse_int64(value.text).value_or(0));
      return parse_int64(value.text).has_value();
    case kFloat:
    case kDouble: {
      double number = 0;
      const auto read = std::from_chars(value.text.begin(), value.text.end(), number);
      schema.kind == kFloat ? write_real(out, static_cast<float>(number)) : write_real(out, number);
      return read.ec == std::errc{};
    }
    case kString:
    case kBytes:
      write_bytes(out,
                  schema.kind == kString ? std::string(value.text) : bytes_of_default(value.text));
      return value.kind == Cell::Kind::kText;
    case kFixed:
      out += bytes_of_default(value.text);
      return std::ssize(bytes_of_default(value.text)) == schema.size;
    case kEnum:
      write_long(out, std::ranges::find(schema.symbols, value.text) - schema.symbols.begin());
      return std::ranges::contains(schema.symbols, value.text);
    case kRecord:
      return value.kind == Cell::Kind::kObject &&
             std::ranges::all_of(schema.fields, [&](const Field& field) {
               const Cell* member = member_named(value, field.name);
               if (member != nullptr) return encode_default(*field.schema, *member, out);
               out += field.fallback.value_or("");
               return field.fallback && out.size() <= kMostDefaultBytes;
             });
    case kArray:
    case kMap:
      if (!value.members.empty()) write_long(out, std::ssize(value.members));
      for (const Cell& member : value.members) {
        if (schema.kind == kMap) write_bytes(out, member.name);
        if (!encode_default(*schema.members.front(), member, out)) return false;
      }
      write_long(out, 0);
      return value.kind == (schema.kind == kMap ? Cell::Kind::kObject : Cell::Kind::kList);
    case kUnion:
      for (const auto& [index, branch] : std::views::enumerate(schema.members)) {
        std::string bytes;
        if (!encode_default(*branch, value, bytes)) continue;
        write_long(out, index);
        out += bytes;
        return true;
      }
  }
  return false;
}

class SchemaParser {
 public:
  Result<SchemaPointer> parse(const Cell& written, const std::string& space) {
    if (written.kind == Cell::Kind::kText) return named(written.text, space);
    Schema schema{.kind = kUnion};
    if (written.kind == Cell::Kind::kList) {
      for (const Cell& branch : written.members)
        schema.members.push_back(TRY(parse(branch, space)));
      return finish(std::move(schema));
    }
    const Cell* type = member_named(written, "type");
    if (type == nullptr) return fail("a type has no \"type\"");
    const auto kind = std::ranges::find(kTypeNames, type->text == "error" ? "record" : type->text);
    if (kind == kTypeNames.end()) return parse(*type, space);
    schema.kind = static_cast<Schema::Kind>(kind - kTypeNames.begin());
    TRY(read_logical_type(written, schema));
    if (schema.kind == kFixed || schema.kind == kEnum || schema.kind == kRecord)
      return define(written, space, std::move(schema));
    if (schema.kind == kArray || schema.kind == kMap) {
      const Cell* element = member_named(written, schema.kind == kArray ? "items" : "values");
      if (element == nullptr) return fail("an array or map does not say what it holds");
      schema.members.push_back(TRY(parse(*element, space)));
    }
    return finish(std::move(schema));
  }

 private:
  static std::string full_name(std::string_view name, std::string_view space) {
    return name.contains('.') || space.empty() ? std::string(name)
                                               : fmt::format("{}.{}", space, name);
  }

  static Result<SchemaPointer> finish(Schema schema) {
    for (const SchemaPointer& member : schema.members) schema.weight += member->weight;
    for (const Field& field : schema.fields) schema.weight += field.schema->weight;
    if (schema.weight > kMostWeight) return fail(fmt::format("it has over {} types", kMostWeight));
    return std::make_shared<const Schema>(std::move(schema));
  }

  Result<SchemaPointer> named(std::string_view name, const std::string& space) const {
    const auto primitive =
        static_cast<Schema::Kind>(std::ranges::find(kTypeNames, name) - kTypeNames.begin());
    if (primitive <= kString) return finish({.kind = primitive});
    auto known = defined_.find(full_name(name, space));
    if (known == defined_.end()) known = defined_.find(name);
    if (known == defined_.end()) {
      return fail(fmt::format("the type {:?} is not defined in it", name),
                  "references to other subjects are not supported; define the type in this schema");
    }
    if (known->second) return known->second;
    return fail(fmt::format("the type {:?} holds itself, so no column can hold it", name));
  }

  Result<SchemaPointer> define(const Cell& written, const std::string& outer, Schema schema) {
    const Cell* own = member_named(written, "namespace");
    const std::string name =
        full_name(text_at(written, "name"), own != nullptr ? own->text : outer);
    const std::string space = name.contains('.') ? name.substr(0, name.rfind('.')) : "";
    if (defined_.size() == kMostNamedTypes)
      return fail(fmt::format("it has over {} named types", kMostNamedTypes));
    defined_[name] = nullptr;
    schema.size = parse_int64(text_at(written, "size")).value_or(0);
    schema.symbols = texts_at(written, "symbols");
    const Cell* fields = schema.kind == kRecord ? member_named(written, "fields") : nullptr;
    for (const Cell& each : fields != nullptr ? fields->members : std::span<const Cell>()) {
      Field field{std::string(text_at(each, "name")), texts_at(each, "aliases")};
      const Cell* type = member_named(each, "type");
      if (type == nullptr) return fail(fmt::format("the field {:?} has no type", field.name));
      if (std::ranges::contains(schema.fields, field.name, &Field::name))
        return fail(fmt::format("a record has the field {:?} twice", field.name));
      field.schema = TRY(parse(*type, space));
      std::string bytes;
      if (const Cell* fallback = member_named(each, "default");
          fallback != nullptr && encode_default(*field.schema, *fallback, bytes)) {
        field.fallback = std::move(bytes);
      }
      schema.fields.push_back(std::move(field));
    }
    return defined_[name] = TRY(finish(std::move(schema)));
  }

  std::map<std::string, SchemaPointer, std::less<>> defined_;  // Null while it is being defined.
};

sql::Type type_of(const Schema& given, Maps maps) {
  const Schema* schema = given.without_null();
  if (schema == nullptr) return arrow::utf8();
  if (schema->logical) return schema->logical;
  switch (schema->kind) {
    case kBoolean:
      return arrow::boolean();
    case kInt:
      return arrow::int32();
    case kLong:
      return arrow::int64();
    case kFloat:
      return arrow::float32();
    case kDouble:
      return arrow::float64();
    case kBytes:
    case kFixed:
      return arrow::binary();
    case kRecord:
      return arrow::struct_(columns_of(*schema, maps).value());
    case kArray:
      return arrow::list(type_of(*schema->members.front(), maps));
    case kMap:
      if (maps == Maps::kAsJson) return arrow::utf8();
      return arrow::map(arrow::utf8(), type_of(*schema->members.front(), maps));
    default:
      return arrow::utf8();
  }
}

}  // namespace

const Schema* Schema::without_null() const {
  if (kind != kUnion) return this;
  auto others = members | std::views::filter([](const auto& each) { return each->kind != kNull; });
  return std::ranges::distance(others) == 1 ? others.front()->without_null() : nullptr;
}

const Field* Schema::reader_of(std::string_view name) const {
  auto field = std::ranges::find(fields, name, &Field::name);
  if (field == fields.end()) {
    field = std::ranges::find_if(
        fields, [&](const Field& each) { return std::ranges::contains(each.aliases, name); });
  }
  return field == fields.end() ? nullptr : &*field;
}

Result<SchemaPointer> parse_schema(std::string_view json) {
  const std::string wrapped = fmt::format("[{}]", json);
  Documents documents(wrapped);
  const auto root = documents.read_any(wrapped.size());
  if (!root || (*root)->members.size() != 1)
    return fail("it is not valid JSON, or is nested over 30 deep");
  return SchemaParser().parse((*root)->members.front(), "");
}

Result<arrow::FieldVector> columns_of(const Schema& record, Maps maps) {
  const Schema* schema = record.without_null();
  if (schema == nullptr || schema->kind != kRecord)
    return fail("it is not a record, as a row must be");
  arrow::FieldVector columns;
  for (const Field& field : schema->fields)
    columns.push_back(arrow::field(field.name, type_of(*field.schema, maps)));
  return columns;
}

std::optional<std::string> unread_field(const Schema& writer, const Schema& reader) {
  const Schema* from = writer.without_null();
  const Schema* to = reader.without_null();
  if (from == nullptr || to == nullptr || from->kind != to->kind) return std::nullopt;
  if (!from->members.empty()) return unread_field(*from->members.front(), *to->members.front());
  for (const Field& field : from->fields) {
    const Field* read = to->reader_of(field.name);
    if (read == nullptr) return field.name;
    if (const auto inner = unread_field(*field.schema, *read->schema))
      return field.name + '.' + *inner;
  }
  return std::nullopt;
}

}  // namespace penstock::avro
