#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"
#include "formats/json_cells.h"
#include "sources/file/readers/file_reader.h"

namespace penstock::sources::file {
namespace {

constexpr auto kRemedy = "write one JSON object on each line; `jq -c '.[]'` makes that from a list";

Result<RawTable> parse_lines(const Chunk& chunk) {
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
  RawTable table{.storage = {documents}, .is_keyed = true};
  for (Member& each : *members) {
    table.columns.push_back({std::string(each.name), std::move(each.cells)});
  }
  return table;
}

class JsonReader final : public TextFileReader {
 public:
  using TextFileReader::TextFileReader;

  // An object shows its own end, so it needs no line end.
  Result<Chunk> next(std::int64_t most_rows, OpenLine /*open_line*/) override {
    Chunk chunk{.start = lines_.place(), .parse = parse_lines};
    while (remarks_.ending == Ending::kClean && chunk.has_room(most_rows)) {
      const std::int64_t number = lines_.place().line;
      const auto line = TRY(lines_.next());
      if (!line) {
        if (lines_.is_cut_short()) remarks_.mark_unfinished(lines_.lack());
        break;
      }
      const std::string_view text = trim(line->text);
      TRY(check_has_no_nul(text, number));
      if (!line->is_ended && text.starts_with('{') && !Documents(text).read(text.size())) {
        remarks_.mark_unfinished(
            fmt::format("line {} is not valid JSON, and has no line end", number));
      } else if (!text.empty()) {
        chunk.add(number, text, 0);
      }
    }
    return chunk;
  }
};

}  // namespace

Result<std::unique_ptr<FileReader>> open_json_lines(const std::string& path) {
  return std::make_unique<JsonReader>(TRY(TextLines::open(path)));
}

}  // namespace penstock::sources::file
