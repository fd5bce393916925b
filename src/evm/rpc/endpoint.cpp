#include "evm/rpc/endpoint.h"

#include <algorithm>

namespace penstock::evm {

Load Endpoint::load() const {
  const std::scoped_lock lock(mutex_);
  return load_;
}

Endpoint::Facts Endpoint::facts() const {
  const std::scoped_lock lock(mutex_);
  return facts_;
}

int Endpoint::count(LogMemory::Setback setback, std::int64_t block) {
  const std::scoped_lock lock(mutex_);
  return facts_.logs.count(setback, block);
}

void Endpoint::spend(Cost cost) {
  const std::scoped_lock lock(mutex_);
  facts_.record.spend(cost);
}

void Endpoint::lighten_requests() {
  const std::scoped_lock lock(mutex_);
  load_.requests = 1;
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

void Endpoint::served_batch(std::size_t calls, bool after_split) {
  constexpr int kMostDoublings = 10;
  const std::scoped_lock lock(mutex_);
  if (calls > upstream_->largest_batch_served) {
    upstream_->largest_batch_served = calls;
    splits_ = 0;
  } else if (after_split) {
    splits_ = std::min(splits_ + 1, kMostDoublings);
    steps_without_growth_ = 1 << splits_;
  }
}

void Endpoint::made_progress() {
  const std::scoped_lock lock(mutex_);
  load_.requests = std::min(load_.requests + 1, most_.requests);
  std::size_t most = most_.batch_calls;
  if (steps_without_growth_ > 0) {
    --steps_without_growth_;
    most = std::min<std::size_t>(most, upstream_->largest_batch_served);
  }
  load_.batch_calls = std::min(load_.batch_calls + 1 + (load_.batch_calls / 4), most);
}

}  // namespace penstock::evm
