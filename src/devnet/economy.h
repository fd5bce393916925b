#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/error.h"
#include "devnet/activity.h"
#include "devnet/block_id.h"
#include "devnet/bloom.h"
#include "devnet/bytes.h"
#include "devnet/random.h"
#include "devnet/traffic.h"

namespace penstock::devnet {

// What a block holds. Each extra comes after those above it, and changes nothing before it.
struct Contents {
  std::int64_t transfers =
      0;  // The exact number of ERC-20 transfers, the traffic's and the system's aside.
  bool erc1155 = false;
  bool topicless_log = false;
  bool system_transfer = false;
};

// The simulated tokens, wallets and pools, and what they do. Balances are not tracked, so that any
// block can be made without those before it.
class Economy {
 public:
  static Result<Economy> create(std::uint64_t seed, const Rates& rates);

  Activity activity(BlockId block, const Contents& contents) const;
  Bloom bloom_of(std::span<const Event> events) const;

  const Address& pick_wallet(Random& random) const {
    return wallets_[random.skewed_below(std::ssize(wallets_))];
  }
  const std::vector<Address>& tokens() const { return tokens_; }
  const std::vector<Address>& collections() const { return collections_; }

 private:
  class Composer;

  struct Pool {
    Address address;
    Address token0;
    Address token1;
  };

  Economy(std::uint64_t seed, BloomHasher hasher, Traffic traffic);
  Pool pool(std::int64_t index, bool from_factory) const;

  std::uint64_t seed_;
  BloomHasher hasher_;
  Traffic traffic_;
  // The most popular come first. The traffic's tokens follow the others.
  std::vector<Address> tokens_;
  std::vector<Address> wallets_;
  std::vector<Address> collections_;
  Address router_{};
};

}  // namespace penstock::devnet
