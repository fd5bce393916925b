#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace penstock {

enum class Encoding : std::uint8_t { kUtf8, kUtf16LittleEndian, kUtf16BigEndian };

// Judges by a file's first bytes.
Encoding encoding_of(std::string_view start);
Result<std::string> to_utf8(std::string bytes, Encoding encoding);

// Text as editors save it, made uniform: UTF-8 with no byte order mark and "\n" line ends.
Result<std::string> decode_text(std::string bytes);

// Reads and decodes a file; "-" is standard input.
Result<std::string> read_text_file(const std::string& path, std::size_t max_bytes);

}  // namespace penstock
