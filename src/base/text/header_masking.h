#pragma once

#include <string>
#include <string_view>

namespace penstock {

// Overwrites with '*' the values under each `headers` key of a YAML text, a bucket's keys, and the
// values under the anchors that those refer to. Each character keeps its place. The text need not
// be well-formed.
std::string mask_header_values(std::string_view yaml);

}  // namespace penstock
