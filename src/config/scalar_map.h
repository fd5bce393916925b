#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "config/yaml.h"

namespace penstock::config {

// Finds where each byte of a parsed scalar was written, given the offset at which the scalar
// starts. Quotes, escapes, folding and a block's indentation all make the two differ.
Text map_scalar(std::string_view file, std::size_t start, std::string value);

}  // namespace penstock::config
