#include <algorithm>
#include <deque>
#include <utility>

#include <fmt/format.h>
#include <simdjson.h>

#include "base/text.h"
#include "sources/file/file_reader.h"

namespace penstock::sources::file {
namespace {

namespace json = simdjson::ondemand;

constexpr int kMaxDepth = 32;
constexpr auto kRemedy = "write one JSON object on each line; `jq -c '.[]'` makes that from a list";

// Parses rows into cells, which point into it. On-Demand, because it hands over a number's digits,
// however many.
class Documents {
 public:
  explicit Documents(std::string_view text) : text_(text) { strings_.reserve(text.size()); }

  // The row that is the next `size` bytes of the text.
  Result<const Cell*> read(std::size_t size) {
    const std::string_view line = trim(std::string_view(text_).substr(at_, size));
    at_ += size;
    if (!line.starts_with('{')) return fail("is not a JSON object", kRemedy);
    try {
      json::document document =
          parser_.iterate(line.data(), line.size(), line.size() + simdjson::SIMDJSON_PADDING);
      const Cell& row = rows_.emplace_back(read_cell(document.get_value(), 0));
      if (row.text != line) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
      return &row;
    } catch (const simdjson::simdjson_error& error) {
      return fail(fmt::format("is not valid JSON: {}", error.what()), kRemedy);
    }
  }

 private:
  // Unescaping never lengthens a string, so what was reserved is never moved.
  std::string_view keep(std::string_view text) {
    strings_ += text;
    return std::string_view(strings_).substr(strings_.size() - text.size());
  }

  // Throws on bad JSON.
  Cell read_cell(json::value value, int depth) {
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

  simdjson::padded_string text_;
  std::size_t at_ = 0;
  json::parser parser_;
  std::string strings_;
  std::deque<Cell> rows_;
  std::deque<std::vector<Cell>> members_;
};

Result<RawTable> parse(const Chunk& chunk) {
  TRY(check_encoding(chunk));
  const auto documents = std::make_shared<Documents>(chunk.text);
  std::vector<const Cell*> rows;
  for (const std::size_t size : chunk.sizes) {
    const auto row = documents->read(size);
    if (!row) {
      return fail(fmt::format("{} {}", chunk.where(rows.size()), row.error().message), kRemedy);
    }
    rows.push_back(*row);
  }
  auto members = members_of(rows);
  if (!members) {
    return fail(fmt::format("{}: {}", chunk.where(members.error().row), members.error().problem),
                "give each column one key");
  }
  RawTable table{.storage = {documents}};
  for (Member& each : *members) {
    table.columns.push_back({std::string(each.name), std::move(each.cells)});
  }
  return table;
}

class JsonReader final : public FileReader {
 public:
  explicit JsonReader(TextLines lines) : lines_(std::move(lines)) {}

  // An object shows its own end, so it needs no line end.
  Result<Chunk> next(std::int64_t most_rows, OpenLine /*open_line*/) override {
    Chunk chunk{.start = lines_.place(), .parse = parse};
    while (remarks_.ending == Ending::kClean && chunk.has_room(most_rows)) {
      const std::int64_t number = lines_.place().line;
      const auto line = TRY(lines_.next());
      if (!line) {
        if (lines_.is_cut_short()) remarks_.mark_unfinished("it is cut short");
        break;
      }
      const std::string_view text = trim(line->text);
      if (!line->is_ended && text.starts_with('{') && !Documents(text).read(text.size())) {
        remarks_.mark_unfinished(
            fmt::format("line {} is not valid JSON, and has no line end", number));
      } else if (!text.empty()) {
        chunk.add(number, text, 0);
      }
    }
    return chunk;
  }

  Result<> seek(Place place) override {
    remarks_.ending = Ending::kClean;
    return lines_.seek(place);
  }

  const Remarks& remarks() const override { return remarks_; }

 private:
  TextLines lines_;
  Remarks remarks_;
};

}  // namespace

Result<std::unique_ptr<FileReader>> open_json_lines(const std::string& path) {
  return std::make_unique<JsonReader>(TRY(TextLines::open(path)));
}

}  // namespace penstock::sources::file
