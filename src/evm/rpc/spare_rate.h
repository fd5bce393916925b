#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>

namespace penstock::evm {

enum class Priority : std::uint8_t { kLive, kBackground };

// Spaces the background requests to one node, so that live ones never meet its limit. The limit is
// the one that is set, or else is learnt from refusals. Safe to call from several threads.
class SpareRate {
 public:
  using Clock = std::chrono::steady_clock;

  explicit SpareRate(std::optional<std::size_t> calls_per_second) : set_(calls_per_second) {}

  // How many of `calls` one background request may have.
  std::size_t fit(std::size_t calls, Clock::time_point now);
  // When a background request may go. Turns are given in the order of asking.
  Clock::time_point book(std::size_t calls, Clock::time_point now);

  void sent(Priority priority, std::size_t calls, Clock::time_point now);
  void refused(Priority priority, Clock::time_point now);  // One call of those.
  // The node has refused for long enough to delay a block.
  void limited(Clock::time_point now);

 private:
  struct Request {
    Clock::time_point at;
    Priority priority;
    std::int64_t calls;  // Negative for refusals.
  };

  double calls_within(Clock::duration span, Clock::time_point now,
                      std::optional<Priority> only) const;
  std::optional<double> limit_at(Clock::time_point now) const;
  std::optional<double> spare_at(Clock::time_point now) const;

  std::optional<std::size_t> set_;
  std::mutex mutex_;
  std::deque<Request> recent_;
  std::optional<double> learnt_;
  Clock::time_point learnt_at_;
  Clock::time_point next_turn_;
};

}  // namespace penstock::evm
