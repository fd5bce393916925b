#include "evm/chain/rhythm.h"

#include <algorithm>
#include <random>
#include <vector>

#include <gtest/gtest.h>

namespace penstock::evm {
namespace {

using std::chrono::milliseconds;
using Time = Rhythm::Clock::time_point;

constexpr milliseconds kUsualInterval{250};

struct Following {
  double polls_per_block = 0;
  std::vector<Rhythm::Clock::duration> delays;  // Ascending.

  Rhythm::Clock::duration median() const { return delays[delays.size() / 2]; }
};

// `time_of` gives each block's time in turn, in milliseconds.
template <class TimeOf>
Following follow_blocks(TimeOf time_of) {
  constexpr int kBlocks = 2000;
  Following following;
  Rhythm rhythm;
  Time last;
  Time next_block(milliseconds(time_of(1)));
  for (int seen = 0; seen < kBlocks; following.polls_per_block += 1.0 / kBlocks) {
    const Time now = rhythm.next_poll(last, kUsualInterval);
    const int before = seen;
    for (; next_block <= now; next_block = Time(milliseconds(time_of(++seen + 1))))
      following.delays.push_back(now - next_block);
    if (seen > before) rhythm.note(seen - before, last, now);
    last = now;
  }
  std::ranges::sort(following.delays);
  return following;
}

TEST(Rhythm, SlotsOfTwelveSecondsCostFewPollsAndNoTime) {
  std::mt19937 dice(1);  // NOLINT(bugprone-random-generator-seed)
  int missed = 0;
  const Following following = follow_blocks([&](int block) {
    missed += dice() % 100 == 0 ? 1 : 0;
    return (12'000 * (block + missed)) + (dice() % 2000);
  });
  EXPECT_LT(following.polls_per_block, 12);
  EXPECT_LT(following.median(), kUsualInterval / 2 * 1.25);
  EXPECT_LT(following.delays.back(), milliseconds(2000));
}

TEST(Rhythm, BlocksAtRandomTimesAreFoundAsSoonAsEver) {
  std::mt19937 dice(2);  // NOLINT(bugprone-random-generator-seed)
  double time = 0;
  const Following following = follow_blocks([&](int /*block*/) {
    return std::llround(time += std::exponential_distribution(1.0 / 12'000)(dice));
  });
  EXPECT_LE(following.delays[following.delays.size() * 99 / 100], kUsualInterval);
}

TEST(Rhythm, EachBlockOfAFastChainGetsAPollOfItsOwn) {
  const Following following = follow_blocks([](int block) { return 200 * block; });
  EXPECT_GT(following.polls_per_block, 1.2);
  EXPECT_LT(following.polls_per_block, 2);
}

TEST(Rhythm, AChainThatSpeedsUpIsSoonFollowedClosely) {
  const Following following =
      follow_blocks([](int block) { return (2000 * block) + (58'000 * std::min(block, 50)); });
  EXPECT_LE(following.delays.back(), milliseconds(4000));
  EXPECT_LE(following.delays[following.delays.size() - 5], kUsualInterval);
}

TEST(Rhythm, AfterABurstAnIdleChainIsPolledAsUsual) {
  Rhythm rhythm;
  for (int i = 0; i < 10; ++i)
    rhythm.note(100, Time(i * kUsualInterval), Time((i + 1) * kUsualInterval));
  const Time later(std::chrono::seconds(5));
  EXPECT_EQ(rhythm.next_poll(later, kUsualInterval), later + kUsualInterval);
}

}  // namespace
}  // namespace penstock::evm
