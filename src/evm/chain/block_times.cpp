#include "evm/chain/block_times.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace penstock::evm {
namespace {

constexpr std::size_t kMostTimestamps = 1024;
// A node may send any number. This one is in the year 2242.
constexpr std::int64_t kLatestTimestamp = std::int64_t{1} << 33U;

}  // namespace

void BlockTimes::note(const BlockHeader& header) {
  // A first block's time is often made up.
  if (header.number <= 0 || header.timestamp <= 0 || header.timestamp > kLatestTimestamp) return;
  const std::scoped_lock lock(mutex_);
  if (timestamps_.size() == kMostTimestamps) {
    bool drops = true;
    std::erase_if(timestamps_, [&](const auto& /*entry*/) { return drops = !drops; });
  }
  timestamps_[header.number] = header.timestamp;
}

std::chrono::seconds BlockTimes::between(std::int64_t first, std::int64_t second) const {
  const std::scoped_lock lock(mutex_);
  if (timestamps_.size() < 2) return {};
  return std::chrono::seconds(std::llround(
      std::clamp(time_of(second) - time_of(first), 0.0, static_cast<double>(kLatestTimestamp))));
}

// On the line through its neighbours, or else through the oldest and the newest that are known.
double BlockTimes::time_of(std::int64_t block) const {
  auto after = timestamps_.lower_bound(block);
  const bool is_inside = after != timestamps_.begin() && after != timestamps_.end();
  const auto before = is_inside ? std::prev(after) : timestamps_.begin();
  if (!is_inside) after = std::prev(timestamps_.end());
  return std::lerp(before->second, after->second,
                   static_cast<double>(block - before->first) /
                       static_cast<double>(after->first - before->first));
}

}  // namespace penstock::evm
