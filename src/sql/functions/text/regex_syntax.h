#pragma once

// DataFusion's patterns are those of Rust's regex crate. This rewrites them for RE2.

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace penstock::sql::text {

// The text that the rewritten pattern is for.
enum class Subject : std::uint8_t {
  kAscii,
  kUnicode,
  // RE2's \b knows only ASCII. So each character stands between two copies of its marker, which
  // RE2 sees as Rust would see the character.
  kMarked,
};

char marker_for(std::int32_t code);

struct Re2Pattern {
  std::string pattern;
  bool has_class_escape = false;  // \d, \s, \w or their opposites.
  bool has_word_boundary = false;
};

// Some mistakes are left for RE2 to find.
Result<Re2Pattern> to_re2(std::string_view pattern, Subject subject);

// A pattern that Rust rejects too, as opposed to one that only this engine cannot run.
std::unexpected<Error> invalid_pattern(std::string_view reason);
std::unexpected<Error> unsupported_pattern(std::string_view feature);
bool is_invalid_pattern(const Error& error);

}  // namespace penstock::sql::text
