#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>

#include "base/error.h"
#include "evm/rpc/spare_rate.h"

namespace penstock::evm {

// Keeps the calls in any one second within a rate. For one thread.
class RateWindow {
 public:
  using Clock = std::chrono::steady_clock;
  // More than a second, since requests do not all take equally long to arrive.
  static constexpr std::chrono::milliseconds kSpan{1050};

  explicit RateWindow(std::size_t calls_per_second) : rate_(calls_per_second) {}

  std::size_t rate() const { return rate_; }
  // When `calls`, at most rate(), may go. Turns are given in the order of asking.
  Clock::time_point book(std::size_t calls, Clock::time_point now);

 private:
  std::size_t rate_;
  std::deque<Clock::time_point> turns_;  // Of the last `rate_` calls.
};

// What the user allows all sources of a chain together. Safe to call from several threads.
class RequestBudget : public std::enable_shared_from_this<RequestBudget> {
 public:
  RequestBudget(std::size_t most_in_flight, std::optional<std::size_t> calls_per_second)
      : live_places_(most_in_flight / 2), free_places_(most_in_flight), window_(calls_per_second) {}

  std::optional<std::size_t> rate() const { return window_.transform(&RateWindow::rate); }

  // How many of `calls` fit in one request.
  std::size_t fit(std::size_t calls) const;
  // Waits until a request may go. It counts as in flight until the result is dropped.
  Result<std::shared_ptr<void>> admit(std::size_t calls, std::stop_token stop,
                                      Priority priority = Priority::kLive);

 private:
  void release();

  std::mutex mutex_;
  std::condition_variable_any released_;
  std::size_t live_places_;  // No background request takes the last so many.
  std::size_t free_places_;
  std::optional<RateWindow> window_;
};

}  // namespace penstock::evm
