#include "evm/chain/head_watch.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace penstock::evm {
namespace {

constexpr std::size_t kMostAnnouncements = 16;

}  // namespace

Result<HeadPoll> HeadWatch::get(const Suits& suits, const Ask& ask, std::stop_token stop) {
  std::unique_lock lock(mutex_);
  for (;;) {
    if (newest_ && suits(*newest_)) return *newest_;
    if (!is_asking_) break;
    const std::uint64_t before = attempts_;
    if (!changed_.wait(lock, stop, [&] { return attempts_ != before; })) return stopped();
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
  changed_.notify_all();
  return poll;
}

std::optional<HeadPoll> HeadWatch::newest() const {
  const std::scoped_lock lock(mutex_);
  return newest_;
}

Result<> HeadWatch::ask_ahead(const Due& due, const Send& send) {
  std::unique_lock lock(mutex_);
  if (!newest_ || is_asking_ || ahead_ || ask_when(due) > HeadPoll::Clock::now()) return {};
  is_asking_ = true;
  const HeadPoll last = *newest_;
  lock.unlock();
  auto sent = send(last);

  lock.lock();
  is_asking_ = false;
  ++attempts_;
  failure_.reset();
  changed_.notify_all();
  ahead_ = TRY(std::move(sent));
  return {};
}

std::shared_ptr<SentPoll> HeadWatch::take_ahead() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(ahead_, nullptr);
}

void HeadWatch::announce(BlockHeader header) {
  const std::scoped_lock lock(mutex_);
  const auto is_repeat = [&](const Announcement& known) {
    return known.header.hash == header.hash;
  };
  if (std::ranges::any_of(announced_, is_repeat)) return;
  if (!announced_.empty() && (announced_.back().header.hash != header.parent_hash ||
                              announced_.back().header.number != header.number - 1)) {
    announced_.clear();
  }
  if (announced_.size() == kMostAnnouncements) announced_.erase(announced_.begin());
  announced_.push_back({std::move(header), HeadPoll::Clock::now()});
  changed_.notify_all();
}

void HeadWatch::forget_announcements() {
  const std::scoped_lock lock(mutex_);
  announced_.clear();
  changed_.notify_all();
}

std::vector<BlockHeader> HeadWatch::announced_after(const ChainCursor& cursor) const {
  const auto is_not_next = [&](const BlockHeader& header) {
    return header.number != cursor.block + 1 || header.parent_hash != cursor.hash;
  };
  const std::scoped_lock lock(mutex_);
  return {std::from_range, announced_ | std::views::transform(&Announcement::header) |
                               std::views::drop_while(is_not_next)};
}

HeadPoll::Clock::time_point HeadWatch::ask_when(const Due& due) const {
  if (!newest_) return {};
  return due(*newest_, announced_.empty() ? nullptr : &announced_.back());
}

bool HeadWatch::is_due(const Due& due) const {
  const std::scoped_lock lock(mutex_);
  return ask_when(due) <= HeadPoll::Clock::now();
}

bool HeadWatch::wait_until(const Due& due, std::stop_token stop) {
  std::unique_lock lock(mutex_);
  for (auto time = ask_when(due); HeadPoll::Clock::now() < time && !stop.stop_requested();
       time = ask_when(due)) {
    changed_.wait_until(lock, stop, time, [&] { return ask_when(due) != time; });
  }
  return !stop.stop_requested();
}

}  // namespace penstock::evm
