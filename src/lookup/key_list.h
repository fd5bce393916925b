#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace penstock::lookup {

inline constexpr std::size_t kMaxListBytes = std::size_t{1} << 30U;

struct ListOptions {
  std::string column;              // A name in the header, or a number from 1.
  std::optional<bool> has_header;  // Guessed if empty.
  bool any_text = false;           // Otherwise a list with an address must have only addresses.
};

struct KeyList {
  std::vector<std::string> keys;  // In order, with addresses in lower case.
  std::size_t header_line = 0;    // 0 if there is none.
};

// Reads a list as editors and spreadsheets save it, after decode_text. An error names its line.
Result<KeyList> parse_key_list(std::string_view text, const ListOptions& options);

// A typed key without the blanks around it, and in lower case if it is an address.
Result<std::string> clean_key(std::string_view typed, bool any_text);

}  // namespace penstock::lookup
