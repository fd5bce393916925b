#include "engine/history/lanes.h"

#include <algorithm>
#include <ranges>

namespace penstock::engine {

using lookup::Interval;
using lookup::Intervals;

Intervals Lanes::claim(std::size_t lane, const Intervals& owed) {
  Intervals& own = claims_[lane] = {};
  const Intervals open = lane == kRecent ? owed : unclaimed(owed);
  if (open.empty()) return own;
  auto [first, last] = open.hull();
  if (lane > kExpress) return own = open & Interval{first, first + width_ - 1};
  if (lane == kExpress) {
    std::erase_if(arrivals_, [&](std::int64_t serial) { return !owed.contains(serial); });
    const auto mark = arrivals_.insert(last).first;
    if (mark != arrivals_.begin()) first = *std::prev(mark) + 1;
  }
  return own = open & Interval{std::max(first, last - width_ + 1), last};
}

bool Lanes::must_yield(std::size_t lane, const Intervals& owed) const {
  return lane == kExpress && unclaimed(owed).hull().last > claims_[lane].hull().last;
}

Intervals Lanes::claimed() const {
  return std::ranges::fold_left(claims_, Intervals(), std::bit_or());
}

Intervals Lanes::unclaimed(const Intervals& owed) const {
  return std::ranges::fold_left(claims_ | std::views::drop(kExpress), owed, std::minus());
}

}  // namespace penstock::engine
