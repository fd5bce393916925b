#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "sources/file/text_lines.h"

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
