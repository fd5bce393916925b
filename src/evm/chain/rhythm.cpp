#include "evm/chain/rhythm.h"

#include <algorithm>
#include <ranges>

namespace penstock::evm {
namespace {

using Duration = Rhythm::Clock::duration;

constexpr std::size_t kFewestGaps = 4;
constexpr std::size_t kMostGaps = 12;
constexpr Duration kShortestPause = std::chrono::milliseconds(100);
constexpr Duration kShortestCheck = std::chrono::seconds(1);
// This bounds the delay of a block that comes early, or that is not announced.
constexpr Duration kLongestPause = std::chrono::seconds(4);
constexpr Duration kUsualEarliness = std::chrono::milliseconds(500);
constexpr int kPollsWhileNoneIsDue = 3;
constexpr int kGapsUntilStalled = 10;

}  // namespace

void Rhythm::note(std::int64_t blocks, Clock::time_point earlier, Clock::time_point later) {
  if (moves_.size() > kMostGaps) moves_.erase(moves_.begin());
  // A block that has come during a long pause has most likely come near its end.
  moves_.push_back({blocks, std::max(earlier, later - kUsualEarliness)});
}

Duration Rhythm::shortest_gap() const {
  const auto gap = [](const Move& before, const Move& move) {
    return (move.at - before.at) / move.blocks;
  };
  return std::ranges::min(moves_ | std::views::pairwise_transform(gap));
}

std::optional<Duration> Rhythm::mean_gap() const {
  if (moves_.size() <= kFewestGaps) return std::nullopt;
  std::int64_t blocks = 0;
  for (const Move& move : moves_ | std::views::drop(1)) blocks += move.blocks;
  return (moves_.back().at - moves_.front().at) / blocks;
}

Rhythm::Clock::time_point Rhythm::next_poll(Clock::time_point last, Duration usual) const {
  const auto mean = mean_gap();
  if (!mean || last - moves_.back().at > kGapsUntilStalled * *mean) return last + usual;
  // A poll that finds two blocks has to ask for the first one's header, which is a round trip more.
  const auto soon = last + std::min(std::max(*mean * 2 / 3, kShortestPause), usual);
  const Duration shortest = shortest_gap();
  const bool is_regular = 2 * shortest >= *mean;
  if (!is_regular) return soon;
  const Duration pause = std::min(shortest / kPollsWhileNoneIsDue, kLongestPause);
  return std::max(soon, std::min(last + pause, moves_.back().at + shortest));
}

Rhythm::Clock::time_point Rhythm::next_check(Clock::time_point last) const {
  return last + std::clamp(2 * mean_gap().value_or(Duration()), kShortestCheck, kLongestPause);
}

}  // namespace penstock::evm
