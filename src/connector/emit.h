#pragma once

#include <compare>
#include <cstdint>

namespace penstock::inline connector {

// When a sink gets a block's rows: at once, after so many more blocks, or once the block is final.
struct Emit {
  std::int64_t confirmations = 0;
  bool is_finalized = false;

  bool is_delayed() const { return is_finalized || confirmations > 0; }
  auto operator<=>(const Emit&) const = default;
};

}  // namespace penstock::inline connector
