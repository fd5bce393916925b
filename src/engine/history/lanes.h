#pragma once

#include <array>
#include <cstdint>
#include <set>

#include "lookup/backfill/intervals.h"

namespace penstock::engine {

// Which keys each of a track's scans takes next. This has no I/O, clock or lock.
//
// 1. Lane 0 reads the recent blocks, for the newest keys first.
// 2. Lane 1 reads the older blocks of the keys that came last, and makes way for any that follow.
// 3. The others take the keys that have waited longest, and keep them, so that none starves.
class Lanes {
 public:
  static constexpr std::size_t kCount = 4;
  static constexpr std::size_t kRecent = 0;
  static constexpr std::size_t kExpress = 1;

  // No scan takes more than `width` serials.
  explicit Lanes(std::int64_t width) : width_(width) {}

  // Gives up what the lane had. `owed` has the serials that lack blocks of the lane's kind.
  lookup::Intervals claim(std::size_t lane, const lookup::Intervals& owed);
  bool must_yield(std::size_t lane, const lookup::Intervals& owed) const;

  lookup::Intervals claimed() const;

 private:
  lookup::Intervals unclaimed(const lookup::Intervals& owed) const;

  std::int64_t width_;
  std::array<lookup::Intervals, kCount> claims_;
  std::set<std::int64_t> arrivals_;  // The last serial of each group of keys that came together.
};

}  // namespace penstock::engine
