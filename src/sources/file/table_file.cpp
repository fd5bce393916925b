#include "sources/file/table_file.h"

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>
#include <re2/re2.h>

#include "base/text.h"
#include "base/text_file.h"

namespace penstock::sources::file {

bool is_plain_number(std::string_view text) {
  static const RE2 number(R"(-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?)");
  return RE2::FullMatch(text, number);
}

Result<Batch> read_table(const std::string& path, std::string stream) {
  const std::string ending = ascii_lower(std::filesystem::path(path).extension().string());
  const bool is_csv = ending == ".csv" || ending == ".tsv";
  if (!is_csv && ending != ".jsonl" && ending != ".ndjson" && ending != ".json") {
    return fail(fmt::format("the format of '{}' is not supported", path),
                "give a .csv, .tsv, .jsonl, .ndjson or .json file");
  }
  const std::string text = TRY(read_text_file(path, kMaxTableBytes));
  if (const std::size_t bad = find_invalid_utf8(text); bad != std::string::npos) {
    const auto line = std::ranges::count(std::string_view(text).substr(0, bad), '\n') + 1;
    return fail(fmt::format("{}: line {} is not valid UTF-8", path, line),
                "save the file as UTF-8");
  }
  Batch batch{std::move(stream)};
  batch.rows = TRY(during(is_csv ? parse_csv(text) : parse_json_lines(text), [&] { return path; }));
  for (std::int64_t row = 1; row <= batch.rows->num_rows(); ++row)
    batch.positions.push_back({row, 0});
  return batch;
}

}  // namespace penstock::sources::file
