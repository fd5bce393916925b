#pragma once

#include <string>
#include <string_view>

#include <fmt/format.h>
#include <xxhash.h>

namespace penstock::inline connector {

// Stored, so it must not change.
inline std::string digest(std::string_view text) {
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

}  // namespace penstock::inline connector
