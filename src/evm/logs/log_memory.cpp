#include "evm/logs/log_memory.h"

#include <algorithm>

namespace penstock::evm {
namespace {

// The value for `key`, which is made if need be and becomes the newest entry.
template <class Key, class Value>
Value& touch(std::vector<std::pair<Key, Value>>& entries, const Key& key) {
  const auto found = std::ranges::find(entries, key, &std::pair<Key, Value>::first);
  if (found != entries.end()) {
    std::rotate(found, std::next(found), entries.end());
  } else {
    if (entries.size() == LogMemory::kMaxEntries) entries.erase(entries.begin());
    entries.emplace_back(key, Value{});
  }
  return entries.back().second;
}

}  // namespace

RangeSizer LogMemory::sizer_for(std::size_t likeness) const {
  for (const auto& [key, sizer] : sizers_) {
    if (key == likeness) return sizer;
  }
  return for_new_filters_;
}

void LogMemory::keep_sizer(std::size_t likeness, const RangeSizer& sizer) {
  touch(sizers_, likeness) = sizer;
}

int LogMemory::count(Setback setback, std::int64_t block) {
  return ++touch(setbacks_, std::pair(setback, block));
}

int LogMemory::times(Setback setback, std::int64_t block) const {
  for (const auto& [key, times] : setbacks_) {
    if (key == std::pair(setback, block)) return times;
  }
  return 0;
}

void LogMemory::distrust(BlockSpan blocks) {
  constexpr std::int64_t kLongestMargin = 1024;
  if (blocks.first == distrusted.last + 1) {
    const std::int64_t margin = std::min(2 * distrusted.size(), kLongestMargin);
    blocks.last = std::max(blocks.last, blocks.first + margin - 1);
  }
  distrusted = blocks;
}

std::vector<std::int64_t> LogMemory::blocks_with(Setback setback) const {
  std::vector<std::int64_t> blocks;
  for (const auto& [key, times] : setbacks_) {
    if (key.first == setback) blocks.push_back(key.second);
  }
  return blocks;
}

}  // namespace penstock::evm
