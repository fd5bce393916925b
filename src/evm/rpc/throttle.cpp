#include "evm/rpc/throttle.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/duration.h"

namespace penstock::evm {
namespace {

using namespace std::chrono_literals;
using Duration = Throttle::Clock::duration;

constexpr Duration kFirstPause = 10ms;
// Shorter than the engine's longest wait after an error, during which it runs out.
constexpr Duration kLongestPause = 4s;
constexpr Duration kNoticeablePause = 40ms;
constexpr Duration kSpellPause = 200ms;
constexpr Duration kLongestQuietPause = 2s;
constexpr std::chrono::milliseconds kLongestStatedDelay = 1h;
constexpr Duration kFirstSpacing = 2ms;
constexpr Duration kWidestSpacing = 2s;
constexpr Duration kBetweenWarnings = 1min;

}  // namespace

Result<> Throttle::wait_for_turn(std::stop_token stop) {
  for (;;) {
    std::unique_lock lock(mutex_);
    const auto now = Clock::now();
    if (paused_until_ - now > kLongestQuietPause) {
      return fail_for_now(
          fmt::format("{}; nothing is sent to it for {} s", reason_,
                      std::chrono::ceil<std::chrono::seconds>(paused_until_ - now).count()));
    }
    const auto turn = std::max({now, next_request_, paused_until_});
    next_request_ = turn + spacing_;
    if (turn == now) return {};
    lock.unlock();
    if (!sleep_for(std::chrono::ceil<std::chrono::milliseconds>(turn - now), stop)) {
      return stopped();
    }
    lock.lock();
    if (paused_until_ <= turn) return {};
  }
}

bool Throttle::limited(Clock::time_point sent_at, std::chrono::milliseconds stated_delay,
                       std::string reason) {
  const std::scoped_lock lock(mutex_);
  const auto now = Clock::now();
  // Requests that were in flight together met the same limit.
  if (sent_at >= limited_at_) {
    limited_at_ = now;
    // A spell in which nothing passes says how long to pause, but not what rate the node takes.
    if (pause_ < kSpellPause) spacing_ = std::clamp(2 * spacing_, kFirstSpacing, kWidestSpacing);
    pause_ = std::clamp(3 * pause_, kFirstPause, kLongestPause);
  }
  const Duration half = pause_ / 2;
  const Duration jitter(std::uniform_int_distribution<Duration::rep>(0, half.count())(random_));
  const auto delay = std::max<Duration>(std::min(stated_delay, kLongestStatedDelay), half);
  // A reply may be looked at long after it came.
  paused_until_ = std::max(paused_until_, limited_at_ + delay + jitter);
  reason_ = std::move(reason);
  if (now >= next_warning_) {
    next_warning_ = now + kBetweenWarnings;
    log_.warn("{}; slowing down. Set requests_per_second to stay within the limit", reason_);
  }
  return delay >= kNoticeablePause;
}

void Throttle::passed(bool wholly) {
  const std::scoped_lock lock(mutex_);
  pause_ = {};
  if (wholly) spacing_ = spacing_ * 7 / 8;
  if (spacing_ < kFirstSpacing / 2) spacing_ = {};
}

bool Throttle::is_paused() const {
  const std::scoped_lock lock(mutex_);
  return Clock::now() < paused_until_;
}

std::optional<Throttle::Clock::time_point> Throttle::long_pause_end() const {
  const std::scoped_lock lock(mutex_);
  if (paused_until_ - Clock::now() <= kLongestQuietPause) return std::nullopt;
  return paused_until_;
}

}  // namespace penstock::evm
