// The functions that write SQL values as JSON text.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/json.h"
#include "base/text/text.h"
#include "sql/exec/text_forms.h"
#include "sql/functions/json/json.h"

namespace penstock::sql::json {
namespace {

enum class OnNull : std::uint8_t { kWrite, kOmit };

// As rows are printed, but with Turbo's escapes and its "1.0" for a whole double.
void append_value(std::string& out, const arrow::Array& array, std::int64_t slot) {
  switch (array.IsNull(slot) ? arrow::Type::NA : array.type_id()) {
    case arrow::Type::STRING:
      return append_quoted(out, static_cast<const arrow::StringArray&>(array).GetView(slot));
    case arrow::Type::DOUBLE: {
      const double value = static_cast<const arrow::DoubleArray&>(array).Value(slot);
      return std::isfinite(value) ? append_double(out, value) : append_json_value(out, array, slot);
    }
    case arrow::Type::LIST: {
      const auto& list = static_cast<const arrow::ListArray&>(array);
      out += '[';
      for (std::int32_t i = 0; i < list.value_length(slot); ++i) {
        if (i > 0) out += ',';
        append_value(out, *list.values(), list.value_offset(slot) + i);
      }
      out += ']';
      return;
    }
    case arrow::Type::STRUCT: {
      const auto& record = static_cast<const arrow::StructArray&>(array);
      out += '{';
      for (int i = 0; i < record.num_fields(); ++i) {
        if (i > 0) out += ',';
        append_quoted(out, record.type()->field(i)->name());
        out += ':';
        append_value(out, *record.field(i), slot);
      }
      out += '}';
      return;
    }
    default:
      append_json_value(out, array, slot);
  }
}

// Text that holds an object or array is embedded, so that calls can nest.
void append_argument(std::string& out, const Row& row, std::size_t argument) {
  const Vector& values = row.call.arguments[argument];
  if (is_text(values.type())) {
    const std::string_view text = trim(row.text(argument).value_or(""));
    if (text.starts_with('{') || text.starts_with('[')) {
      if (const auto root = row.parser.parse(text)) return append_compact(out, **root);
    }
  }
  append_value(out, *values.array(), values.slot(row.number));
}

bool is_omitted(const Row& row, std::size_t argument, OnNull on_null) {
  return on_null == OnNull::kOmit && row.call.arguments[argument].is_null(row.number);
}

BindFunction array_builder(OnNull on_null) {
  return [on_null](Call& /*call*/) {
    return text_binding([on_null](const Row& row, std::string& out) {
      out += '[';
      const std::size_t start = out.size();
      for (std::size_t i = 0; i < row.call.arguments.size(); ++i) {
        if (is_omitted(row, i, on_null)) continue;
        if (out.size() > start) out += ',';
        append_argument(out, row, i);
      }
      out += ']';
      return true;
    });
  };
}

Result<bool> append_object(std::string& out, const Row& row, OnNull on_null) {
  using Member = std::pair<std::string_view, std::size_t>;  // A key, and its value's argument.
  std::vector<Member> members;
  for (std::size_t i = 0; i < row.call.arguments.size(); i += 2) {
    const auto key = row.text(i);
    if (!key) return fail("the key of a JSON object is NULL", "supply one with coalesce");
    if (is_omitted(row, i + 1, on_null)) continue;
    if (const auto known = std::ranges::find(members, *key, &Member::first);
        known != members.end()) {
      known->second = i + 1;
    } else {
      members.emplace_back(*key, i + 1);
    }
  }
  out += '{';
  const std::size_t start = out.size();
  for (const auto& [key, argument] : members) {
    if (out.size() > start) out += ',';
    append_quoted(out, key);
    out += ':';
    append_argument(out, row, argument);
  }
  out += '}';
  return true;
}

BindFunction object_builder(OnNull on_null) {
  return [on_null](Call& call) -> std::optional<Binding> {
    if (call.size() % 2 != 0) {
      return call.error(call.span(), fmt::format("{} needs a value for each key", call.name()),
                        fmt::format("write {}('key', value, ...)", call.name()));
    }
    for (std::size_t i = 0; i < call.size(); i += 2) {
      if (!call.coerce(i, arrow::utf8())) return std::nullopt;
    }
    return text_binding(
        [on_null](const Row& row, std::string& out) { return append_object(out, row, on_null); });
  };
}

std::optional<Binding> bind_string(Call& call) {
  if (!call.expect_count(1, 1)) return std::nullopt;
  return text_binding([](const Row& row, std::string& out) {
    const Vector& values = row.call.arguments[0];
    if (values.is_null(row.number)) return false;
    append_value(out, *values.array(), values.slot(row.number));
    return true;
  });
}

std::optional<Binding> bind_quote(Call& call) {
  return call.expect({arrow::utf8()}) ? bind_string(call) : std::nullopt;
}

}  // namespace

void add_builders(FunctionRegistry& registry) {
  registry.add({.name = "json_object",
                .signature = "json_object(key, value, ...)",
                .description = "A JSON object, as text. Values are written as by json_string, but "
                               "text that holds an object or array is embedded. A NULL key is an "
                               "error.",
                .example = {"json_object('a', '[1]', 'b', NULL)", R"("{\"a\":[1],\"b\":null}")"},
                .bind = object_builder(OnNull::kWrite)});
  registry.add({.name = "json_object_absent_on_null",
                .signature = "json_object_absent_on_null(key, value, ...)",
                .description = "As json_object, without the keys whose value is NULL.",
                .example = {"json_object_absent_on_null('a', 1, 'b', NULL)", R"("{\"a\":1}")"},
                .bind = object_builder(OnNull::kOmit)});
  registry.add({.name = "json_array",
                .signature = "json_array(value, ...)",
                .description = "A JSON array, as text. Values are written as in json_object.",
                .example = {"json_array(1, NULL, '[true]')", R"("[1,null,[true]]")"},
                .bind = array_builder(OnNull::kWrite)});
  registry.add({.name = "json_array_absent_on_null",
                .signature = "json_array_absent_on_null(value, ...)",
                .description = "As json_array, without the NULL values.",
                .example = {"json_array_absent_on_null(1, NULL, 2)", R"("[1,2]")"},
                .bind = array_builder(OnNull::kOmit)});
  registry.add({.name = "json_string",
                .signature = "json_string(value)",
                .description = "Any value as JSON text. Decimals and 256-bit integers become "
                               "strings, so that no reader rounds them; bytes become hex.",
                .example = {"json_string(1.5)", R"("1.5")"},
                .bind = bind_string});
  registry.add({.name = "json_quote",
                .signature = "json_quote(text)",
                .description = "The text as a JSON string.",
                .example = {"json_quote('a')", R"("\"a\"")"},
                .bind = bind_quote});
}

}  // namespace penstock::sql::json
