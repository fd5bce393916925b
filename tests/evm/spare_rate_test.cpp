#include "evm/rpc/spare_rate.h"

#include <gtest/gtest.h>

namespace penstock::evm {
namespace {

using std::chrono::seconds;

constexpr SpareRate::Clock::time_point kNoon{seconds(43'200)};

// Of single calls that all ask at `now`, how many may go within a second of the first.
int spare_calls_per_second(SpareRate& rate, SpareRate::Clock::time_point now) {
  const auto first = rate.book(1, now);
  int calls = 1;
  while (calls < 10'000 && rate.book(1, now) < first + seconds(1)) ++calls;
  return calls;
}

TEST(SpareRate, TakesWhatLiveRequestsLeaveOfTheLimit) {
  SpareRate rate(100);
  EXPECT_EQ(spare_calls_per_second(rate, kNoon), 70);
  rate.sent(Priority::kLive, 200, kNoon);
  EXPECT_EQ(spare_calls_per_second(rate, kNoon), 20);
  EXPECT_EQ(rate.fit(100, kNoon), 5);
  rate.sent(Priority::kLive, 200, kNoon);
  EXPECT_EQ(spare_calls_per_second(rate, kNoon), 1);
  EXPECT_EQ(spare_calls_per_second(rate, kNoon + seconds(5)), 70);
}

TEST(SpareRate, LearnsALimitFromRefusalsAndTriesMoreInTime) {
  SpareRate rate(std::nullopt);
  EXPECT_EQ(spare_calls_per_second(rate, kNoon), 10'000);
  rate.sent(Priority::kBackground, 101, kNoon);
  rate.refused(Priority::kBackground, kNoon);
  rate.limited(kNoon);
  rate.limited(kNoon);
  EXPECT_EQ(spare_calls_per_second(rate, kNoon), 49);
  EXPECT_EQ(spare_calls_per_second(rate, kNoon + seconds(30)), 98);
}

TEST(SpareRate, SoonForgetsALimitThatWasAPassingOne) {
  SpareRate rate(std::nullopt);
  rate.sent(Priority::kBackground, 1, kNoon);
  rate.limited(kNoon);
  EXPECT_EQ(rate.fit(1000, kNoon + seconds(30)), 3);
  EXPECT_EQ(rate.fit(1000, kNoon + seconds(50)), 1000);
  const auto much_later = kNoon + std::chrono::days(1);
  EXPECT_EQ(rate.fit(1000, much_later), 1000);
  EXPECT_EQ(rate.book(1000, much_later), much_later);
  EXPECT_EQ(rate.book(1000, much_later), much_later);
}

TEST(SpareRate, LearnsNothingFromALimitThatLiveRequestsMeetAlone) {
  SpareRate rate(std::nullopt);
  rate.sent(Priority::kLive, 100, kNoon);
  rate.limited(kNoon);
  EXPECT_EQ(spare_calls_per_second(rate, kNoon), 10'000);
}

}  // namespace
}  // namespace penstock::evm
