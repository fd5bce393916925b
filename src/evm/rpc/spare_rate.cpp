#include "evm/rpc/spare_rate.h"

#include <algorithm>
#include <cmath>

namespace penstock::evm {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::chrono::seconds kLiveRateSpan{4};
// The rest is for the burst of calls that a new block brings.
constexpr double kUsableShare = 0.7;
constexpr double kLeastLimit = 10;
constexpr double kLeastSpareRate = 1;
constexpr double kRequestsPerSecond = 4;
// A limit that was learnt may have been a passing one. Doubled, it lets through what was refused,
// and if that now passes there is no cause to go slowly.
constexpr Seconds kLearntLimitDoublesIn{30};
constexpr Seconds kThenDoublesIn{2};

}  // namespace

std::size_t SpareRate::fit(std::size_t calls, Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  const auto spare = spare_at(now);
  if (!spare) return calls;
  // A range needs its header beside it.
  const double most = std::max(*spare / kRequestsPerSecond, 2.0);
  return most < static_cast<double>(calls) ? static_cast<std::size_t>(most) : calls;
}

SpareRate::Clock::time_point SpareRate::book(std::size_t calls, Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  const auto spare = spare_at(now);
  if (!spare) return now;
  const auto turn = std::max(now, next_turn_);
  next_turn_ =
      turn + std::chrono::ceil<Clock::duration>(Seconds(static_cast<double>(calls) / *spare));
  return turn;
}

void SpareRate::sent(Priority priority, std::size_t calls, Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  while (!recent_.empty() && now - recent_.front().at > kLiveRateSpan) recent_.pop_front();
  recent_.push_back({now, priority, static_cast<std::int64_t>(calls)});
}

void SpareRate::refused(Priority priority, Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  recent_.push_back({now, priority, -1});
}

void SpareRate::limited(Clock::time_point now) {
  constexpr std::chrono::seconds kSecond{1};
  const std::scoped_lock lock(mutex_);
  // Those of one spell met the same limit, and one that live requests meet alone is their own.
  if ((learnt_ && now - learnt_at_ < 2 * kSecond) ||
      !std::ranges::contains(recent_, Priority::kBackground, &Request::priority)) {
    return;
  }
  // What passed in the last second may include a burst, or parts of two of the node's seconds.
  const double passed = calls_within(kSecond, now, std::nullopt);
  learnt_ = std::max(kUsableShare * std::min(passed, limit_at(now).value_or(passed)), kLeastLimit);
  learnt_at_ = now;
}

double SpareRate::calls_within(Clock::duration span, Clock::time_point now,
                               std::optional<Priority> only) const {
  std::int64_t calls = 0;
  for (const Request& request : recent_) {
    if (now - request.at <= span && request.priority == only.value_or(request.priority))
      calls += request.calls;
  }
  return static_cast<double>(std::max<std::int64_t>(calls, 0));
}

std::optional<double> SpareRate::limit_at(Clock::time_point now) const {
  if (!learnt_) return set_;
  const Seconds age = now - learnt_at_;
  const double doublings =
      std::max(age / kLearntLimitDoublesIn, 1 + ((age - kLearntLimitDoublesIn) / kThenDoublesIn));
  const double grown = *learnt_ * std::exp2(doublings);
  return set_ ? std::min(grown, static_cast<double>(*set_)) : grown;
}

std::optional<double> SpareRate::spare_at(Clock::time_point now) const {
  return limit_at(now).transform([&](double limit) {
    const double live = calls_within(kLiveRateSpan, now, Priority::kLive) / kLiveRateSpan.count();
    return std::max((kUsableShare * limit) - live, kLeastSpareRate);
  });
}

}  // namespace penstock::evm
