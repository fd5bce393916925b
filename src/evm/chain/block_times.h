#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>

#include "evm/chain/block.h"

namespace penstock::evm {

// When blocks were made, judged by the headers that were read anyway. Safe to call from several
// threads.
class BlockTimes {
 public:
  void note(const BlockHeader& header);
  // Zero until two headers are known.
  std::chrono::seconds between(std::int64_t first, std::int64_t second) const;

 private:
  double time_of(std::int64_t block) const;

  mutable std::mutex mutex_;
  std::map<std::int64_t, std::int64_t> timestamps_;  // By block.
};

}  // namespace penstock::evm
