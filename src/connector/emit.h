#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <string>

namespace penstock::inline connector {

// When a sink gets a block's rows: at once, after so many more blocks, or once the block is final.
struct Emit {
  std::int64_t confirmations = 0;
  bool is_finalized = false;

  bool is_delayed() const { return is_finalized || confirmations > 0; }
  // The last block that is due, or -1.
  std::int64_t newest_due(std::int64_t newest, std::int64_t newest_final) const {
    return is_finalized ? newest_final : std::max<std::int64_t>(newest - confirmations, -1);
  }
  // As a file has it.
  std::string text() const {
    if (is_finalized) return "finalized";
    return is_delayed() ? std::to_string(confirmations) : "latest";
  }

  auto operator<=>(const Emit&) const = default;
};

}  // namespace penstock::inline connector
