#pragma once

#include <cstdint>
#include <string>

#include <fmt/format.h>

namespace penstock::test {

// As a topic or a hash is written.
inline std::string word(std::uint64_t value) { return fmt::format("0x{:064x}", value); }

}  // namespace penstock::test
