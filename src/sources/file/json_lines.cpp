#include <fmt/format.h>
#include <simdjson.h>

#include "base/text.h"
#include "sources/file/cells.h"
#include "sources/file/table_file.h"

namespace penstock::sources::file {
namespace {

namespace json = simdjson::ondemand;

constexpr int kMaxDepth = 32;

// On-Demand, because it hands over a number's digits, however many. Throws on bad JSON.
Cell read_cell(json::value value, int depth) {
  if (depth > kMaxDepth) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
  const std::string_view token = trim(value.raw_json_token());
  switch (value.type().value()) {
    case json::json_type::string:
      return {Cell::Kind::kText, std::string(value.get_string().value())};
    case json::json_type::array: {
      Cell list{Cell::Kind::kList};
      json::array elements = value.get_array();
      for (auto element : elements) list.members.push_back(read_cell(element.value(), depth + 1));
      elements.reset().value();
      list.text = trim(elements.raw_json().value());
      return list;
    }
    case json::json_type::object: {
      Cell object{Cell::Kind::kObject};
      json::object fields = value.get_object();
      for (json::field field : fields) {
        std::string name(field.unescaped_key().value());
        object.members.push_back(read_cell(field.value(), depth + 1));
        object.members.back().name = std::move(name);
      }
      fields.reset().value();
      object.text = trim(fields.raw_json().value());
      return object;
    }
    default:
      if (token == "null") return {};
      if (token == "true" || token == "false") return {Cell::Kind::kBoolean, std::string(token)};
      if (!is_plain_number(token)) throw simdjson::simdjson_error(simdjson::NUMBER_ERROR);
      return {Cell::Kind::kNumber, std::string(token)};
  }
}

}  // namespace

Result<std::shared_ptr<arrow::RecordBatch>> parse_json_lines(std::string_view text) {
  constexpr auto kRemedy =
      "write one JSON object on each line; `jq -c '.[]'` makes that from a list";
  json::parser parser;
  std::vector<Cell> rows;
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (trim(line).empty()) continue;
    if (!trim(line).starts_with('{')) {
      return fail(fmt::format("line {} is not a JSON object", number), kRemedy);
    }
    try {
      const simdjson::padded_string padded(line);
      json::document document = parser.iterate(padded);
      rows.push_back(read_cell(document.get_value(), 0));
      if (rows.back().text != trim(line))
        throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
      rows.back().text = {};
    } catch (const simdjson::simdjson_error& error) {
      return fail(fmt::format("line {} is not valid JSON: {}", number, error.what()), kRemedy);
    }
  }
  if (rows.empty()) return fail("it has no rows, so its columns are unknown", kRemedy);

  std::vector<const Cell*> objects;
  objects.reserve(rows.size());
  for (const Cell& row : rows) objects.push_back(&row);
  return to_result(arrow::RecordBatch::FromStructArray(TRY(make_column(objects))));
}

}  // namespace penstock::sources::file
