#include "formats/json_cells.h"

#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::inline formats {
namespace {

namespace json = simdjson::ondemand;

constexpr int kMaxDepth = 32;

}  // namespace

Result<const Cell*> Documents::read(std::size_t size) {
  if (trim(std::string_view(text_).substr(at_, size)).starts_with('{')) return read_any(size);
  at_ += size;
  return fail("is not a JSON object");
}

Result<const Cell*> Documents::read_any(std::size_t size) {
  const std::string_view line = trim(std::string_view(text_).substr(at_, size));
  failed_at_ = std::exchange(at_, at_ + size);
  json::document document;
  const auto refuse = [](simdjson::error_code code) {
    return fail(fmt::format("is not valid JSON: {}", simdjson::error_message(code)));
  };
  if (const auto code =
          parser_.iterate(line.data(), line.size(), line.size() + simdjson::SIMDJSON_PADDING)
              .get(document)) {
    return refuse(code);
  }
  try {
    const Cell& row = rows_.emplace_back(read_cell(document.get_value(), 0));
    if (row.text != line) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
    return &row;
  } catch (const simdjson::simdjson_error& error) {
    const char* place = nullptr;
    if (document.current_location().get(place) == simdjson::SUCCESS) {
      failed_at_ = place - text_.data();
    }
    return refuse(error.error());
  }
}

// Unescaping never lengthens a string, so what was reserved is never moved.
std::string_view Documents::keep(std::string_view text) {
  strings_ += text;
  return std::string_view(strings_).substr(strings_.size() - text.size());
}

// Throws on bad JSON.
Cell Documents::read_cell(json::value value, int depth) {
  if (depth > kMaxDepth) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
  Cell cell{.row = static_cast<std::uint32_t>(rows_.size())};
  std::vector<Cell> members;
  const json::json_type type = value.type();
  if (type == json::json_type::string) {
    cell.kind = Cell::Kind::kText;
    cell.text = keep(value.get_string().value());
  } else if (type == json::json_type::array) {
    json::array elements = value.get_array();
    for (auto element : elements) members.push_back(read_cell(element.value(), depth + 1));
    elements.reset().value();
    cell.kind = Cell::Kind::kList;
    cell.text = trim(elements.raw_json().value());
  } else if (type == json::json_type::object) {
    json::object fields = value.get_object();
    for (json::field field : fields) {
      const std::string_view name = keep(field.unescaped_key().value());
      members.emplace_back(read_cell(field.value(), depth + 1)).name = name;
    }
    fields.reset().value();
    cell.kind = Cell::Kind::kObject;
    cell.text = trim(fields.raw_json().value());
  } else if (const std::string_view token = trim(value.raw_json_token()); token != "null") {
    const bool is_boolean = token == "true" || token == "false";
    if (!is_boolean && !is_plain_number(token)) {
      throw simdjson::simdjson_error(simdjson::NUMBER_ERROR);
    }
    cell.kind = is_boolean ? Cell::Kind::kBoolean : Cell::Kind::kNumber;
    cell.text = token;
  }
  if (!members.empty()) cell.members = members_.emplace_back(std::move(members));
  return cell;
}

}  // namespace penstock::inline formats
