#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "sources/file/readers/text_lines.h"

namespace penstock::sources::file {

// A row of CSV, which spans several lines if a quoted value does.
struct CsvRecord {
  enum class State : std::uint8_t { kNone, kEnded, kNotEnded, kInQuotes };

  State state = State::kNone;
  std::int64_t line = 0;
  std::string text;
};

// Reads the next record that has more than blanks and delimiters. Arrow's parser splits it into
// values, but can tell neither on which line nor at which byte it starts.
Result<> read_record(TextLines& lines, char delimiter, CsvRecord& record);

// Without quotes, and without the blanks around them.
Result<std::vector<std::string>> values_of(const std::string& record, char delimiter);

// The first records of a file, as one delimiter splits them.
struct CsvSample {
  struct Row {
    CsvRecord record;
    std::vector<std::string> values;
    Place end;

    std::ptrdiff_t filled() const;
  };

  char delimiter = ',';
  Place start;
  std::vector<Row> rows;
  std::size_t usual_width = 1;
  int usual_rows = 0;  // How many have that width, if it is more than 1.

  // Whether blank lines part that row from the next.
  bool is_set_off(std::size_t row) const {
    return row + 1 < rows.size() && rows[row + 1].record.line > rows[row].end.line;
  }
};

// With the delimiter that fits best: a comma, or one of `others`.
Result<CsvSample> sample_csv(TextLines& lines, std::string_view others = ";\t|");
// The index of the first row below any titles.
std::size_t find_header(const CsvSample& sample);

struct CsvLayout {
  char delimiter = ',';
  // One for each value of a row; empty where there must be none. No names: there is no header yet.
  std::vector<std::string> names;
  CsvRecord header;
  std::string guess;  // What may have been meant otherwise.
};

// Finds the delimiter and the header, and leaves `lines` after it.
Result<CsvLayout> read_layout(TextLines& lines);

}  // namespace penstock::sources::file
