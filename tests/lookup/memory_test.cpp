#include <set>

#include <gmock/gmock.h>

#include "lookup/fake_store.h"
#include "lookup/mirror.h"
#include "support/check.h"

namespace penstock::lookup {
namespace {

using testing::ElementsAre;

// Addresses, and texts that differ from one in a single place.
std::string random_key() {
  std::string key = fmt::format("0x{:040x}", *rc::gen::inRange(0, 300));
  if (*rc::gen::arbitrary<bool>()) {
    key[*rc::gen::element(0, 1, 2, 41)] = *rc::gen::element('A', 'F', 'X', 'g', '\0', '\xff');
  }
  key.resize(*rc::gen::element(42, 42, 42, 41, 43, 0), '0');
  return key;
}

TEST(KeySet, MatchesExactlyAsText) {
  test::for_all(
      [] {
        KeySet set(*rc::gen::element(0U, 1'000'000U));
        std::set<std::string> model;
        std::vector<std::string> used;
        for (int step = 0; step < 100; ++step) {
          const std::string& key = used.emplace_back(random_key());
          if (*rc::gen::element(true, true, false)) {
            RC_ASSERT(set.insert(key) == model.insert(key).second);
          } else {
            RC_ASSERT(set.erase(key) == (model.erase(key) > 0));
          }
        }
        const auto present = set.contains(std::vector<std::string_view>(used.begin(), used.end()));
        for (std::size_t i = 0; i < used.size(); ++i) {
          RC_ASSERT((present[i] != 0) == model.contains(used[i]));
          RC_ASSERT(set.contains(used[i]) == model.contains(used[i]));
        }
        RC_ASSERT(set.size() == model.size());
      },
      50);
}

constexpr Presence kThere{Presence::kAlways};
constexpr Presence kGone{};

std::vector<Presence> ask(View& view, Position row = {100, 0}) {
  return test::must(view.find(std::vector<std::string_view>{"a", "b"}, row, {}));
}

TEST(Mirror, AViewKeepsSeeingTheKeysItBeganWith) {
  FakeStore store;
  Mirror mirror(store);
  mirror.apply({.changes = {{"a", kThere}}});
  const auto first = mirror.view();
  mirror.apply({.changes = {{"a", kGone}, {"b", kThere}}});
  const auto second = mirror.view();
  mirror.apply({.everything = Contents{KeySet()}, .changes = {{"a", kThere}}});

  EXPECT_THAT(ask(*first), ElementsAre(kThere, kGone));
  EXPECT_THAT(ask(*second), ElementsAre(kGone, kThere));
  EXPECT_THAT(ask(*mirror.view()), ElementsAre(kThere, kGone));
  EXPECT_THAT(store.asked, testing::IsEmpty());
}

TEST(Mirror, AsksTheStoreOnlyWhereOldRowsHit) {
  FakeStore store;
  const Presence found{{5, 1}};
  store.keys["a"] = found;
  Mirror mirror(store);
  mirror.apply({}, std::vector<KeyChange>{{"a", found}});
  EXPECT_THAT(ask(*mirror.view(), {3, 0}), ElementsAre(found, kGone));

  mirror.apply({.settled = Position::end_of(7)}, {});
  EXPECT_THAT(ask(*mirror.view(), {8, 0}), ElementsAre(kThere, kGone));
  EXPECT_THAT(store.asked, testing::IsEmpty());
  EXPECT_THAT(ask(*mirror.view(), {3, 0}), ElementsAre(found, kGone));
  EXPECT_THAT(store.asked, ElementsAre("a"));
}

}  // namespace
}  // namespace penstock::lookup
