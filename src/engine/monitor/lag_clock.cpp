#include "engine/monitor/lag_clock.h"

#include <algorithm>

namespace penstock::engine {

LagClock::Clock::duration LagClock::lag_at(const Look& look, const TimeBetween& time_between) {
  // A chain can get shorter.
  while (marks_.size() > 1 && marks_[marks_.size() - 2].unit >= look.due) marks_.pop_back();
  if (!marks_.empty() && marks_.back().unit >= look.due) {
    marks_.back().unit = look.due;
  } else {
    add_mark(look);
  }
  while (!marks_.empty() && marks_.front().unit < look.next) marks_.pop_front();

  if (!last_ || look.head != last_->head) head_moved_at_ = look.at;
  if (!last_ || look.next != last_->next || look.next > last_->due) moved_at_ = look.at;
  last_ = look;
  if (marks_.empty()) return {};
  const Mark& oldest = marks_.front();
  return look.at - oldest.at +
         std::min<Clock::duration>(oldest.unseen_for, time_between(look.next, oldest.unit));
}

void LagClock::add_mark(const Look& look) {
  if (marks_.size() == kMostMarks) {
    // Each pair becomes one with the earlier time, so that a lag is never made to look shorter.
    for (std::size_t i = 0; i < kMostMarks / 2; ++i) {
      marks_[i] = {marks_[(2 * i) + 1].unit, marks_[2 * i].at, marks_[2 * i].unseen_for};
    }
    marks_.resize(kMostMarks / 2);
  }
  // Finality moves by many blocks at once, and those were not due before. So units count as late
  // only for as long as there was no news of the head.
  Clock::duration unseen_for = Clock::duration::max();
  if (last_) unseen_for = look.head > last_->head ? look.at - head_moved_at_ : Clock::duration();
  marks_.push_back({look.due, look.at, unseen_for});
}

}  // namespace penstock::engine
