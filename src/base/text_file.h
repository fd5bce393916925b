#pragma once

#include <cstddef>
#include <string>

#include "base/error.h"

namespace penstock {

// Text as editors save it, made uniform: UTF-8 with no byte order mark and "\n" line ends.
Result<std::string> decode_text(std::string bytes);

// Reads and decodes a file; "-" is standard input.
Result<std::string> read_text_file(const std::string& path, std::size_t max_bytes);

}  // namespace penstock
