#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostics.h"

namespace penstock::sql {

struct Token {
  enum class Kind : std::uint8_t { kWord, kQuotedName, kString, kNumber, kSymbol, kEnd };

  Kind kind = Kind::kEnd;
  std::string text;  // A word is in lower case, and quotes are removed.
  Span span;
};

// Drops blanks and comments. The last token is kEnd.
std::optional<std::vector<Token>> tokenize(std::string_view sql, Diagnostics& diagnostics);

}  // namespace penstock::sql
