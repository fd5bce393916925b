#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "evm/chain/block.h"

namespace penstock::evm {

// The parents of the newest blocks seen, on any fork. A hash fixes its parent, so no reorg makes an
// entry wrong. Safe to call from several threads.
class Ancestry {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::size_t kMaxBlocks = 8192;

  void remember(const BlockHeader& header);
  // The hash at height `wanted` on the fork that has `hash` at `number`, if all between is known.
  std::optional<std::string> hash_at(std::int64_t wanted, std::int64_t number,
                                     std::string hash) const;
  // Whether every block remembered after `since` is `head` or a known ancestor of it.
  bool all_lead_to(const BlockHeader& head, Clock::time_point since) const;

 private:
  using Block = std::pair<std::int64_t, std::string>;

  struct Entry {
    std::string parent_hash;
    Clock::time_point seen_at;
  };

  // Steps down from `block` to the height `wanted`. False if a parent is unknown.
  bool descend(Block& block, std::int64_t wanted) const;

  mutable std::mutex mutex_;
  std::map<Block, Entry> parents_;
};

}  // namespace penstock::evm
