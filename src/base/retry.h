#pragma once

#include <chrono>
#include <stop_token>
#include <string_view>
#include <type_traits>

#include "base/error.h"
#include "base/log.h"

namespace penstock {

// The one retry policy: waits that double from 100 ms to 10 s, with jitter. From its first
// wait until it is resolved or destroyed, the failure stands among the log's active errors.
class Backoff {
 public:
  explicit Backoff(Log log) : log_(std::move(log)) {}
  Backoff(const Backoff&) = delete;
  Backoff& operator=(const Backoff&) = delete;
  ~Backoff() { resolve(); }

  // Logs a passing error and waits. Gives back any other error, or `stopped`.
  Result<> wait_after(Error error, std::stop_token stop);
  // The failure has passed. `reset` also makes the next wait short again.
  void resolve();
  void reset();

 private:
  static constexpr std::chrono::milliseconds kFirstDelay{100};
  static constexpr std::chrono::milliseconds kLongestDelay{10'000};

  Log log_;
  std::chrono::milliseconds delay_ = kFirstDelay;
};

// Calls `attempt` until it succeeds, fails for good, or `stop` is requested.
template <class Attempt>
std::invoke_result_t<Attempt&> retry(std::string_view what, const Log& log, std::stop_token stop,
                                     Attempt attempt) {
  for (Backoff backoff(log);;) {
    auto result = attempt();
    if (result) return result;
    TRY(backoff.wait_after(std::move(result).error().during(std::string(what)), stop));
  }
}

// The same for a command that somebody waits for, so it outlasts only a hiccup.
template <class Attempt>
std::invoke_result_t<Attempt&> retry_briefly(std::string_view what, const Log& log,
                                             std::stop_token stop, Attempt attempt) {
  constexpr int kMostAttempts = 5;
  int attempts = 0;
  return retry(what, log, std::move(stop), [&] {
    auto result = attempt();
    if (!result && result.error().retry == Retry::kBackoff && ++attempts == kMostAttempts)
      result.error().retry = Retry::kNever;
    return result;
  });
}

}  // namespace penstock
