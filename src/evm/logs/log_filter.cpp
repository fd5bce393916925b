#include "evm/logs/log_filter.h"

#include <algorithm>

namespace penstock::evm {

bool LogFilter::allows(const EventLog& log) const {
  const auto admits = [](const std::vector<std::string>& values, std::string_view value) {
    return values.empty() || std::ranges::binary_search(values, value);
  };
  if (!applies_to(log.block_number) || !admits(addresses, log.address)) return false;
  for (std::size_t place = 0; place < topics.size(); ++place) {
    if (!admits(topics[place], place < log.topic_count ? log.topics[place] : "")) return false;
  }
  return true;
}

}  // namespace penstock::evm
