#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "devnet/bytes.h"

namespace penstock::devnet {

// The address and topic conditions of eth_getLogs. Each list is sorted; an empty one allows all.
struct LogFilter {
  std::vector<Address> addresses;
  std::vector<std::vector<Word>> topics;

  bool has_conditions() const {
    return !addresses.empty() ||
           std::ranges::any_of(topics, [](const auto& choices) { return !choices.empty(); });
  }

  bool matches(const Address& address, std::span<const Word> log_topics) const {
    // As in geth, a wildcard still needs a topic in its place.
    if (log_topics.size() < topics.size() || !allows(addresses, address)) return false;
    for (std::size_t i = 0; i < topics.size(); ++i) {
      if (!allows(topics[i], log_topics[i])) return false;
    }
    return true;
  }

 private:
  template <class Value>
  static bool allows(const std::vector<Value>& choices, const Value& value) {
    return choices.empty() || std::ranges::binary_search(choices, value);
  }
};

}  // namespace penstock::devnet
