#pragma once

// A service that reads numbers as doubles gives some back a little changed.

#include <cstdint>
#include <optional>
#include <string_view>

#include <arrow/type_fwd.h>

#include "formats/cells.h"

namespace penstock::transforms {

// The first number in `answered`, at any depth, that is the sent one after a trip through a double.
std::optional<std::string_view> find_rounded(const Cell& answered, const arrow::Array& sent,
                                             std::int64_t row);

}  // namespace penstock::transforms
