#include "evm/chain/trail.h"

#include <random>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/check.h"

namespace penstock::evm {
namespace {

std::string hash_of_block(std::int64_t block) { return fmt::format("0x{:064x}", block); }

Trail trail_of(std::int64_t first, std::int64_t last) {
  Trail trail;
  for (std::int64_t block = first; block <= last; ++block) trail.add(block, hash_of_block(block));
  return trail;
}

// Stored positions depend on this: a change here needs a new version of the checkpoint.
TEST(Trail, IsStoredAsRunsOfDigests) {
  Trail trail;
  trail.add(9, "abc");
  trail.add(5, "a");
  trail.add(6, "abc");
  EXPECT_EQ(trail.text(), "5:550d745632d153ff 9:32d153ff");  // XXH32's published values.
}

TEST(Trail, SurvivesBeingStoredAndNoDamageGivesMarksOutOfOrder) {
  test::for_all([] {
    std::mt19937 random(*rc::gen::arbitrary<unsigned>());
    Trail trail;
    for (auto count = random() % 40; count > 0; --count) {
      trail.add(static_cast<std::int64_t>(random() % 60),
                hash_of_block(static_cast<std::int64_t>(random())));
    }
    std::string text = trail.text();
    RC_ASSERT(Trail::parse(text) == trail);
    if (text.empty()) return;
    text[random() % text.size()] = " :-9xf"[random() % 6];
    const Trail damaged = Trail::parse(text);
    RC_ASSERT(Trail::parse(damaged.text()) == damaged);
  });
}

TEST(Trail, KeepsTheFinalBlockAndTheNewestOthers) {
  const Trail all = trail_of(0, 1000);
  EXPECT_EQ(all.behind(100, 90), trail_of(90, 99));
  EXPECT_EQ(all.behind(100, 100), Trail());
  Trail thinned = trail_of(1000 - Trail::kMaxMarks, 999);
  thinned.add(10, hash_of_block(10));
  EXPECT_EQ(all.behind(1000, 10), thinned);
  EXPECT_EQ(thinned.behind(1000, 500), thinned);  // An older mark stands in for the final one.
}

}  // namespace
}  // namespace penstock::evm
