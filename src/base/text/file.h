#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace penstock {

enum class BadBytes : std::uint8_t {
  kRefuse,
  kReplace,  // By U+FFFD, for a reader that uses only part of the text and checks that part.
};

// Text as editors save it, made uniform: UTF-8 with no byte order mark and "\n" line ends. Bad
// bytes and NUL are errors that name their line.
Result<std::string> decode_text(std::string_view bytes, BadBytes policy = BadBytes::kRefuse);

// Reads and decodes a file; "-" is standard input.
Result<std::string> read_text_file(const std::string& path, std::size_t max_bytes,
                                   BadBytes policy = BadBytes::kRefuse);

}  // namespace penstock
