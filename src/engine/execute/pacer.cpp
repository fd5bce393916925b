#include "engine/execute/pacer.h"

#include <algorithm>

#include "base/duration.h"

namespace penstock::engine {

bool Pacer::is_due() const {
  const std::scoped_lock lock(mutex_);
  return due_ <= Clock::now();
}

Result<> Pacer::wait_for_turn(std::int64_t rows, std::stop_token stop) {
  using std::chrono::milliseconds;
  constexpr milliseconds kLongest = std::chrono::years(1);
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    if (due_ <= now) {
      due_ = now + std::min(pace_.interval * ((rows + pace_.rows - 1) / pace_.rows), kLongest);
      return {};
    }
    const auto wait = std::chrono::ceil<milliseconds>(due_ - now);
    lock.unlock();
    sleep_for(wait, stop);
  }
  return stopped();
}

}  // namespace penstock::engine
