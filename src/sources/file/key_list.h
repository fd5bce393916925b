#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace penstock::sources::file {

inline constexpr std::size_t kMaxListBytes = std::size_t{1} << 30U;

struct ListOptions {
  std::string column;               // A name in the header or in JSON, or a number from 1.
  std::optional<bool> has_header;   // Guessed if empty.
  bool any_text = false;            // Otherwise a list with an address must have only addresses.
  std::vector<std::string> fields;  // Further columns to read, if the list names them.
};

struct KeyList {
  std::vector<std::string> keys;    // In order, with addresses in lower case.
  std::int64_t header_line = 0;     // 0 if there is none.
  std::string chosen_column;        // If there were several, and none was asked for.
  std::vector<std::string> fields;  // Those that it has.
  std::vector<std::string> values;  // For each key, theirs, packed. An empty cell is NULL.
  bool has_unread_columns = false;
};

// Reads text, CSV, JSON or JSON Lines, after decode_text. Unless a column is asked for, it takes
// the only one with addresses. An error names its line, or in a JSON array its item.
// Each value of a field passes through `check`.
using CheckValue =
    std::function<Result<std::string>(const std::string& field, std::string_view value)>;
Result<KeyList> parse_key_list(std::string_view text, const ListOptions& options,
                               const CheckValue& check = {});

// A typed key without the blanks around it, and in lower case if it is an address.
Result<std::string> clean_key(std::string_view typed, bool any_text);

}  // namespace penstock::sources::file
