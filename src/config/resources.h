#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace penstock::config {

// What `resource_size` grants. Each size has twice as much as the one before.
struct Resources {
  std::size_t share = 2;  // 1 for xs, 2 for s, up to 32 for xxl.

  std::int64_t memory_bytes() const { return static_cast<std::int64_t>(share << 29U); }
  // Threads that may compute for one reader: Turbo's share of a processor, rounded up.
  std::size_t cores() const { return ((2 * share) + 4) / 5; }
  // Requests that one reader keeps in flight.
  std::size_t requests() const { return std::min<std::size_t>(2 * share, 16); }
  // The size of a queue that has `bytes` under size s.
  std::size_t scaled(std::size_t bytes) const { return bytes / 2 * share; }
};

}  // namespace penstock::config
