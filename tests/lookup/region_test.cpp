#include "lookup/backfill/region.h"

#include <array>

#include "support/check.h"

namespace penstock::lookup {
namespace {

// The last of these stands for all that follow.
constexpr std::int64_t kNumbers = 10;
using NumberSet = std::array<bool, kNumbers>;
using PairSet = std::array<NumberSet, kNumbers>;

Intervals intervals_of(const NumberSet& members) {
  Intervals all;
  for (std::int64_t number = 0; number < kNumbers; ++number) {
    if (members[number])
      all = all | Interval{number, number == kNumbers - 1 ? Interval::kEndless : number};
  }
  return all;
}

Region region_of(const PairSet& members) {
  Region all;
  for (std::int64_t serial = 0; serial < kNumbers; ++serial)
    all = all | Region(Interval{serial, serial}, intervals_of(members[serial]));
  return all;
}

// Neighbours are often alike, as those of one import are.
PairSet some_pairs() {
  const auto kinds = *rc::gen::arbitrary<std::array<NumberSet, 2>>();
  PairSet members{};
  for (NumberSet& blocks : members) blocks = *rc::gen::element(kinds[0], kinds[1], NumberSet{});
  return members;
}

TEST(Region, AgreesWithASetOfPairs) {
  test::for_all([] {
    const PairSet left = some_pairs();
    const PairSet right = some_pairs();
    const auto agrees = [&](const Region& region, auto keeps) {
      PairSet due{};
      for (std::int64_t serial = 0; serial < kNumbers; ++serial) {
        for (std::int64_t block = 0; block < kNumbers; ++block) {
          due[serial][block] = keeps(left[serial][block], right[serial][block]);
          if (region.blocks_of(serial).contains(block) != due[serial][block]) return false;
        }
      }
      return region == region_of(due);
    };
    RC_ASSERT(agrees(region_of(left) | region_of(right), std::logical_or()));
    RC_ASSERT(agrees(region_of(left) & region_of(right), std::logical_and()));
    RC_ASSERT(agrees(region_of(left) - region_of(right), std::greater()));
  });
}

// Stored positions depend on this: a change here needs a new version of the cursor.
TEST(Region, IsStoredAsStrips) {
  const Region region = Region(Interval{1, 500'000}, Interval{7}) |
                        Region(Interval{500'001, 1'000'000}, Interval{7}) |
                        Region(Interval{1, 2}, Interval{0, 4});
  EXPECT_EQ(region.text(), "1-2{[0,5),[7,)} 3-1000000{[7,)}");
  EXPECT_EQ(region.serials().count(), 1'000'000);
  EXPECT_EQ(region.blocks().text(), "{[0,5),[7,)}");
}

TEST(Region, SurvivesBeingStoredAndNoDamageGivesOneOutOfOrder) {
  test::for_all(
      [] {
        const Region region = region_of(some_pairs());
        std::string text = region.text();
        RC_ASSERT(Region::parse(text) == region);

        const std::size_t at = *rc::gen::resize(100, rc::gen::inRange(0UZ, text.size() + 1));
        text.replace(at, *rc::gen::element(0UZ, 1UZ, 3UZ),
                     *rc::gen::element<std::string>("", "-", "{", "}", "[", ")", ",", " ", "7",
                                                    "9223372036854775807"));
        if (const auto damaged = Region::parse(text)) {
          RC_ASSERT((*damaged | Region()) == *damaged);
          RC_ASSERT(Region::parse(damaged->text()) == damaged);
        }
      },
      2000);
}

}  // namespace
}  // namespace penstock::lookup
