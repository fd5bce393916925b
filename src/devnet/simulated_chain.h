#pragma once

#include <cstdint>
#include <memory>

#include "base/error.h"
#include "devnet/chain.h"
#include "devnet/traffic.h"

namespace penstock::devnet {

struct Simulation {
  std::uint64_t seed = 1;
  std::int64_t blocks = 1'000;  // The head at the start, unless it is skipped. Block 0 is empty.
  std::int64_t transfers_per_block = 50;
  std::int64_t seconds_per_block = 2;  // From one timestamp to the next.
  Rates traffic;
  // Before mining on top of a multiple of `reorg_every`, replace `reorg_depth` blocks. 0: never.
  std::int64_t reorg_every = 0;
  std::int64_t reorg_depth = 2;
  bool log_timestamps = true;
  bool erc1155 = false;
  Shape shape;
};

// Makes each block from its seed, number and fork when asked, and stores only where forks begin.
Result<std::shared_ptr<const Chain>> simulate_chain(const Simulation& simulation);

}  // namespace penstock::devnet
