#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "evm/block.h"

namespace penstock::evm {

// The parents of the newest blocks seen, on any fork. A hash fixes its parent, so no reorg makes an
// entry wrong. Safe to call from several threads.
class Ancestry {
 public:
  static constexpr std::size_t kMaxBlocks = 8192;

  void remember(const BlockHeader& header);
  // The hash at height `wanted` on the fork that has `hash` at `number`, if all between is known.
  std::optional<std::string> hash_at(std::int64_t wanted, std::int64_t number,
                                     std::string hash) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<std::int64_t, std::string>, std::string> parents_;
};

}  // namespace penstock::evm
