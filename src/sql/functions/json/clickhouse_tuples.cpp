#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/type.h>

#include "base/text/text.h"
#include "sql/functions/json/json.h"

namespace penstock::sql::json {
namespace {

void append_literal(std::string& out, const Node* node) {
  if (node == nullptr || node->kind == Node::Kind::kNull) {
    out += "NULL";
    return;
  }
  if (node->kind == Node::Kind::kNumber || node->kind == Node::Kind::kBoolean) {
    out += node->text;
    return;
  }
  std::string nested;
  if (node->is_container()) append_compact(nested, *node);
  out += '\'';
  for (const char c : node->is_container() ? std::string_view(nested) : node->text) {
    if (c == '\'' || c == '\\') out += '\\';
    out += c;
  }
  out += '\'';
}

Result<> append_tuple(std::string& out, const Node& object, const arrow::ListArray& lists,
                      std::int64_t slot) {
  if (object.kind != Node::Kind::kObject) {
    return fail("the JSON is not an object or an array of objects", "guard the call with CASE");
  }
  const auto& keys = static_cast<const arrow::StringArray&>(*lists.values());
  out += '(';
  for (std::int32_t i = 0; i < lists.value_length(slot); ++i) {
    const std::int64_t at = lists.value_offset(slot) + i;
    if (keys.IsNull(at)) return fail("one of the keys is NULL", "remove it from the list");
    if (i > 0) out += ',';
    append_literal(out, object.member(keys.GetView(at)));
  }
  out += ')';
  return {};
}

Result<bool> append_tuples(const Row& row, std::string& out) {
  const std::string_view text = row.text(0).value_or("");
  const Vector& keys = row.call.arguments[1];
  if (trim(text).empty() || keys.is_null(row.number)) return false;
  const auto root = row.parser.parse(text);
  if (!root) return fail(root.error().message, "try_parse_json gives NULL for such text");
  const Node* first = (*root)->kind == Node::Kind::kArray ? (*root)->first() : *root;
  out += '[';
  for (const Node* object = first; object != (*root)->end(); object = object->end()) {
    if (object != first) out += ',';
    TRY(append_tuple(out, *object, static_cast<const arrow::ListArray&>(*keys.array()),
                     keys.slot(row.number)));
    if (out.size() > kMaxTextBytes) break;
  }
  out += ']';
  return true;
}

std::optional<Binding> bind_tuples(Call& call) {
  if (!call.expect({arrow::utf8(), arrow::list(arrow::utf8())})) return std::nullopt;
  return text_binding(append_tuples);
}

}  // namespace

void add_clickhouse_tuples(FunctionRegistry& registry) {
  registry.add(
      {.name = "_gs_json_objects_to_clickhouse_tuples",
       .signature = "_gs_json_objects_to_clickhouse_tuples(json, keys)",
       .description = "Writes a JSON array of objects as a ClickHouse array of tuples, "
                      "with a field for each key in the list. A missing key gives NULL, "
                      "and a nested object or array its JSON as a string.",
       .example = {R"(_gs_json_objects_to_clickhouse_tuples('[{"a": 1, "b": "x"}]', ['b', 'a']))",
                   R"json("[('x',1)]")json"},
       .bind = bind_tuples});
}

}  // namespace penstock::sql::json
