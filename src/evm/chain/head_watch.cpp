#include "evm/chain/head_watch.h"

namespace penstock::evm {

Result<HeadPoll> HeadWatch::get(const Suits& suits, const Ask& ask, std::stop_token stop) {
  std::unique_lock lock(mutex_);
  for (;;) {
    if (newest_ && suits(*newest_)) return *newest_;
    if (!is_asking_) break;
    const std::uint64_t before = attempts_;
    if (!finished_.wait(lock, stop, [&] { return attempts_ != before; })) return stopped();
    if (failure_) return std::unexpected(*failure_);
  }
  is_asking_ = true;
  HeadPoll previous = newest_.value_or(HeadPoll());
  lock.unlock();
  auto poll = ask(std::move(previous));

  lock.lock();
  is_asking_ = false;
  ++attempts_;
  failure_.reset();
  if (poll) {
    newest_ = *poll;
  } else if (poll.error().retry != Retry::kStopped) {
    failure_ = poll.error();
  }
  finished_.notify_all();
  return poll;
}

std::optional<HeadPoll> HeadWatch::newest() const {
  const std::scoped_lock lock(mutex_);
  return newest_;
}

}  // namespace penstock::evm
