#pragma once

#include <algorithm>
#include <chrono>

namespace penstock::evm {

// A time for which an endpoint is avoided, which doubles while it keeps failing.
class Cooldown {
 public:
  using Clock = std::chrono::steady_clock;

  // Failures during a rest are taken as one, since all readers meet the same outage.
  void begin(Clock::time_point now, Clock::duration shortest) {
    began_at_ = now;
    if (lasts_at(now)) return;
    const Clock::duration longest = kMostTimesLonger * shortest;
    length_ = now - until_ > longest ? shortest : std::clamp(2 * length_, shortest, longest);
    until_ = now + length_;
  }
  bool lasts_at(Clock::time_point now) const { return now < until_; }
  Clock::time_point began_at() const { return began_at_; }

 private:
  static constexpr int kMostTimesLonger = 16;

  Clock::time_point began_at_;
  Clock::time_point until_;
  Clock::duration length_{0};
};

}  // namespace penstock::evm
