#include "evm/endpoint.h"

#include <algorithm>

namespace penstock::evm {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kFirstSpacing{2};
constexpr milliseconds kWidestSpacing{15'000};
constexpr milliseconds kLongestStatedDelay{600'000};

}  // namespace

Load Endpoint::load() const {
  const std::scoped_lock lock(mutex_);
  return load_;
}

Endpoint::Facts Endpoint::facts() const {
  const std::scoped_lock lock(mutex_);
  return facts_;
}

milliseconds Endpoint::book_request() {
  const std::scoped_lock lock(mutex_);
  const auto now = Clock::now();
  const auto turn = std::max(now, next_request_);
  next_request_ = turn + spacing_;
  return std::chrono::ceil<milliseconds>(turn - now);
}

void Endpoint::rate_limited(milliseconds stated_delay) {
  const std::scoped_lock lock(mutex_);
  load_.requests = 1;
  spacing_ = std::clamp(2 * spacing_, kFirstSpacing, kWidestSpacing);
  const auto delay = std::clamp(stated_delay, spacing_, kLongestStatedDelay);
  next_request_ = std::max(next_request_, Clock::now() + delay);
}

void Endpoint::lighten_batches(std::size_t calls) {
  const std::scoped_lock lock(mutex_);
  load_.batch_calls = std::clamp<std::size_t>(calls, 1, load_.batch_calls);
}

void Endpoint::limit_batches(std::size_t calls) {
  const std::scoped_lock lock(mutex_);
  most_.batch_calls = std::clamp<std::size_t>(calls, 1, most_.batch_calls);
  load_.batch_calls = std::min(load_.batch_calls, most_.batch_calls);
}

void Endpoint::made_progress() {
  const std::scoped_lock lock(mutex_);
  spacing_ = spacing_ * 3 / 4;
  load_.requests = std::min(load_.requests + 1, most_.requests);
  load_.batch_calls = std::min(load_.batch_calls + 1 + (load_.batch_calls / 4), most_.batch_calls);
}

}  // namespace penstock::evm
