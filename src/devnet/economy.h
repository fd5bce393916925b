#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/error.h"
#include "devnet/block_id.h"
#include "devnet/bloom.h"
#include "devnet/bytes.h"
#include "devnet/random.h"

namespace penstock::devnet {

struct Event {
  Address address;
  std::uint8_t topic_count = 0;
  std::uint8_t data_word_count = 0;
  std::array<Word, 4> topic_slots;
  std::array<Word, 8> data_slots;

  std::span<const Word> topics() const { return {topic_slots.data(), topic_count}; }
  std::span<const Word> data() const { return {data_slots.data(), data_word_count}; }
};

struct Transaction {
  Word hash;
  Address from;
  Address to;
  // Its events, as a range of the block's.
  std::int64_t first_event = 0;
  std::int64_t event_count = 0;
};

// What happens in one block. An event's place here is its log index.
struct Activity {
  std::vector<Transaction> transactions;
  std::vector<Event> events;
  bool ends_with_system_transaction = false;
};

// What a block holds. Each extra comes after those above it, and changes nothing before it.
struct Contents {
  std::int64_t transfers = 0;  // The exact number of ERC-20 transfers, the system's aside.
  bool erc1155 = false;
  bool topicless_log = false;
  bool system_transfer = false;
};

// The simulated tokens, wallets and pools, and what they do. Balances are not tracked, so that any
// block can be made without those before it.
class Economy {
 public:
  static Result<Economy> create(std::uint64_t seed);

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

  Economy(std::uint64_t seed, BloomHasher hasher);
  Pool pool(std::int64_t index, bool from_factory) const;

  std::uint64_t seed_;
  BloomHasher hasher_;
  // The most popular come first.
  std::vector<Address> tokens_;
  std::vector<Address> wallets_;
  std::vector<Address> collections_;
  Address router_{};
};

}  // namespace penstock::devnet
