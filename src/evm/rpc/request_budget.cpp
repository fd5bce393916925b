#include "evm/rpc/request_budget.h"

#include <algorithm>

#include "base/duration.h"

namespace penstock::evm {

RateWindow::Clock::time_point RateWindow::book(std::size_t calls, Clock::time_point now) {
  auto turn = turns_.empty() ? now : std::max(now, turns_.back());
  for (; turns_.size() + calls > rate_; turns_.pop_front()) {
    turn = std::max(turn, turns_.front() + kSpan);
  }
  turns_.insert(turns_.end(), calls, turn);
  return turn;
}

std::size_t RequestBudget::fit(std::size_t calls) const {
  return window_ ? std::min(calls, window_->rate()) : calls;
}

Result<std::shared_ptr<void>> RequestBudget::admit(std::size_t calls, std::stop_token stop,
                                                   Priority priority) {
  const std::size_t kept = priority == Priority::kLive ? 0 : live_places_;
  std::unique_lock lock(mutex_);
  if (!released_.wait(lock, stop, [&] { return free_places_ > kept; })) return stopped();
  --free_places_;
  const auto now = RateWindow::Clock::now();
  const auto wait = window_ ? window_->book(calls, now) - now : RateWindow::Clock::duration();
  lock.unlock();

  std::shared_ptr<void> place(this, [self = shared_from_this()](void*) { self->release(); });
  if (wait.count() > 0 && !sleep_for(std::chrono::ceil<std::chrono::milliseconds>(wait), stop)) {
    return stopped();
  }
  return place;
}

void RequestBudget::release() {
  const std::scoped_lock lock(mutex_);
  ++free_places_;
  released_.notify_all();
}

}  // namespace penstock::evm
