#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "devnet/activity.h"
#include "devnet/block_id.h"

namespace penstock::devnet {

// Means for each block.
struct Rates {
  double transfers = 0;
  double approvals = 0;
  double swaps = 0;
  double safes = 0;
};

// Events of a few contracts at fixed addresses, as dense or as sparse as a benchmark needs them.
// New wallets keep arriving, so a long range has as many for each event as a short one.
class Traffic {
 public:
  static Result<Traffic> create(std::uint64_t seed, const Rates& rates);

  void add_to(Activity& activity, BlockId block) const;
  // None if no token has traffic.
  std::vector<Address> tokens() const;

 private:
  class Composer;

  struct SafeEvent {
    Word topic;
    std::vector<std::string_view> types;
    // How many of the first parameters are indexed, up to Safe 1.3 and since 1.4.
    int indexed_before = 0;
    int indexed_since = 0;
  };

  Traffic(std::uint64_t seed, const Rates& rates) : seed_(seed), rates_(rates) {}

  std::uint64_t seed_;
  Rates rates_;
  std::vector<SafeEvent> safe_events_;
};

}  // namespace penstock::devnet
