#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <random>
#include <stop_token>
#include <string>

#include "base/error.h"
#include "base/log.h"

namespace penstock::evm {

// How requests to one node slow down when it limits the rate. Safe to call from several threads.
//
// A limit pauses all requests, for longer each time in a row, and spaces the later ones further
// apart. Only requests that pass bring them closer again.
class Throttle {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Throttle(Log log) : log_(std::move(log)) {}

  // Waits for the next request's turn. A long pause is a passing error instead, which lets the
  // caller go to another endpoint.
  Result<> wait_for_turn(std::stop_token stop);
  // The request sent at `sent_at` was refused, for a `reason` that is safe to show. True if the
  // pause has become long enough to notice.
  bool limited(Clock::time_point sent_at, std::chrono::milliseconds stated_delay,
               std::string reason);
  // The node answered all of a request's calls, or only some.
  void passed(bool wholly);
  bool is_paused() const;
  // When the pause ends, if that is too far off to wait for.
  std::optional<Clock::time_point> long_pause_end() const;

 private:
  Log log_;
  mutable std::mutex mutex_;
  std::minstd_rand random_{std::random_device()()};
  std::string reason_;
  Clock::duration pause_{0};
  Clock::duration spacing_{0};
  Clock::time_point limited_at_;
  Clock::time_point paused_until_;
  Clock::time_point next_request_;
  Clock::time_point next_warning_;
};

}  // namespace penstock::evm
