#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "evm/chain/trail.h"

// All hex in these types is in lower case, with its "0x".
namespace penstock::evm {

inline constexpr std::size_t kAddressChars = 42;
inline constexpr std::size_t kWordChars = 66;
inline constexpr std::size_t kMaxTopics = 4;

using Bloom = std::array<std::uint8_t, 256>;

struct BlockHeader {
  std::int64_t number = -1;
  std::string hash;
  std::string parent_hash;
  std::int64_t timestamp = 0;
  Bloom bloom{};                          // Zero if the node sent none.
  std::vector<std::string> transactions;  // Their hashes.
  // It lists no transaction, yet used gas and has a bloom: the node has dropped its body.
  bool is_hollow = false;
  // The chain has no block at this height. Both hashes are those of the last block before it.
  bool is_skipped = false;

  // The reverse proves nothing: some chains leave logs out of the bloom.
  bool promises_logs() const { return bloom != Bloom{}; }
  bool is_empty() const { return transactions.empty() && !is_hollow; }
};

// The blocks from `first` to `last`; at first, none.
struct BlockSpan {
  std::int64_t first = 0;
  std::int64_t last = -1;

  std::int64_t size() const { return last - first + 1; }
  bool holds(std::int64_t block) const { return block >= first && block <= last; }
};

// A log, as views into the reply that held it.
struct EventLog {
  std::int64_t block_number = -1;
  std::int64_t log_index = -1;
  std::int64_t transaction_index = -1;
  std::int64_t block_timestamp = 0;  // Zero if the node sent none.
  std::string_view block_hash;
  std::string_view transaction_hash;
  std::string_view address;
  std::string_view data;
  std::array<std::string_view, kMaxTopics> topics;
  std::size_t topic_count = 0;

  bool operator==(const EventLog&) const = default;
};

// A place on a chain: the end of `block`.
struct ChainCursor {
  std::int64_t block = -1;
  std::int64_t final_block = -1;  // Never above `block`.
  std::string hash;               // Empty if no block has been read yet.
  Trail trail;                    // Of the blocks before `block`.

  bool operator==(const ChainCursor&) const = default;
};

}  // namespace penstock::evm
