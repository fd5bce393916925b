#pragma once

#include <string>

#include "base/wide/wide_int.h"

namespace penstock {

// Appends what Uint256::to_decimal gives, with no string in between.
void append_decimal(std::string& out, const Uint256& value);

}  // namespace penstock
