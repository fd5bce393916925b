#pragma once

#include <optional>
#include <string_view>

#include "sql/vector.h"

namespace penstock::sources::file {

std::optional<sql::WideInteger> read_wide(std::string_view text, bool is_signed);
// Empty for a number with more digits than a double is sure to keep.
std::optional<double> read_exact_double(std::string_view text);

}  // namespace penstock::sources::file
