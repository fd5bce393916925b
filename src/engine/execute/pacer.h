#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <stop_token>

#include "connector/transform.h"

namespace penstock::engine {

// Keeps one transform's pace, for all the tasks that run it.
class Pacer {
 public:
  explicit Pacer(Pace pace) : pace_(pace) {}

  const Pace& pace() const { return pace_; }
  bool is_due() const;
  // Waits until these rows may pass. More than the pace allows use up as many intervals.
  Result<> wait_for_turn(std::int64_t rows, std::stop_token stop);

 private:
  using Clock = std::chrono::steady_clock;

  Pace pace_;
  mutable std::mutex mutex_;
  Clock::time_point due_;
};

}  // namespace penstock::engine
