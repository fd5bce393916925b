#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

namespace penstock::evm {

// How a chain's blocks have lately arrived, and so when to ask for the next. It goes by this
// machine's clock, since timestamps are too coarse on fast chains, and made up on others.
class Rhythm {
 public:
  using Clock = std::chrono::steady_clock;

  // The head has moved on by so many blocks between these two polls.
  void note(std::int64_t blocks, Clock::time_point earlier, Clock::time_point later);

  // The time for a poll after one at `last`. `usual` is the interval while a block is due.
  Clock::time_point next_poll(Clock::time_point last, Clock::duration usual) const;
  // The same while the node announces its blocks, so that a poll is only a check on that.
  Clock::time_point next_check(Clock::time_point last) const;

 private:
  struct Move {
    std::int64_t blocks = 0;
    Clock::time_point at;
  };

  Clock::duration shortest_gap() const;
  std::optional<Clock::duration> mean_gap() const;  // Empty until it has seen enough.

  std::vector<Move> moves_;  // The last few, oldest first.
};

}  // namespace penstock::evm
