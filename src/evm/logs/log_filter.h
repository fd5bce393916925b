#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "evm/chain/block.h"

namespace penstock::evm {

// Which logs to ask a node for. Each list is sorted and in lower case; an empty one allows
// anything.
struct LogFilter {
  std::vector<std::string> addresses;
  std::vector<std::vector<std::string>> topics;  // The alternatives for each place.
  std::int64_t first_block = 0;
  std::int64_t last_block = std::numeric_limits<std::int64_t>::max();

  bool applies_to(std::int64_t block) const { return block >= first_block && block <= last_block; }
  bool allows(const EventLog& log) const;

  bool operator==(const LogFilter&) const = default;
};

}  // namespace penstock::evm
