#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>

namespace penstock::engine {

// Times how long one sink's oldest missing unit has been due, from looks about a second apart.
class LagClock {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::size_t kMostMarks = 1024;

  struct Look {
    Clock::time_point at;
    std::int64_t head = -1;  // The source's newest unit.
    std::int64_t due = -1;   // The newest that the sink may have.
    std::int64_t next = 0;   // The first that it lacks.
  };
  using TimeBetween = std::function<std::chrono::seconds(std::int64_t, std::int64_t)>;

  // Units that were due before a start or during an outage are dated by `time_between`.
  Clock::duration lag_at(const Look& look, const TimeBetween& time_between);
  // How long the sink had stood still at the last look.
  Clock::duration standstill() const { return last_ ? last_->at - moved_at_ : Clock::duration(); }

 private:
  // The units through `unit` were first seen to be due `at` this time.
  struct Mark {
    std::int64_t unit;
    Clock::time_point at;
    Clock::duration unseen_for;  // The longest that they can have been due by then.
  };

  void add_mark(const Look& look);

  std::deque<Mark> marks_;  // Ascending.
  std::optional<Look> last_;
  Clock::time_point head_moved_at_;
  Clock::time_point moved_at_;
};

}  // namespace penstock::engine
