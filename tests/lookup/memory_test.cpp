#include <random>
#include <set>

#include <gmock/gmock.h>

#include "lookup/cached_keys.h"
#include "lookup/fake_store.h"
#include "lookup/key_text.h"
#include "support/check.h"

namespace penstock::lookup {
namespace {

using testing::ElementsAre;

// Addresses, and texts that differ from one in a single place.
std::string random_key() {
  std::string key = fmt::format("0x{:040x}", *rc::gen::inRange(0, 300));
  if (*rc::gen::arbitrary<bool>()) {
    key[*rc::gen::element(0, 1, 2, 20, 41)] =
        *rc::gen::element('A', 'F', 'X', '/', ':', '`', 'g', '\0', '\xff');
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

TEST(KeySet, GrowsAndChurnsLikeASet) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  // The smallest sets wrap around, and the largest takes huge pages.
  for (const unsigned range : {3U, 10U, 40U, 1000U, 60'000U}) {
    KeySet set(2 * range);
    std::set<std::string> model;
    for (unsigned step = 0; step < 5000 + range; ++step) {
      const unsigned number = random() % range;
      // Each of an address's words is the only one to tell some keys apart.
      const std::string key =
          fmt::format("0x{:016x}{:016x}{:08x}", number % 2, number / 2 % 2, number / 4);
      ASSERT_EQ(set.contains(key), model.contains(key));
      if (random() % 3 != 0) {
        ASSERT_EQ(set.insert(key), model.insert(key).second);
      } else {
        ASSERT_EQ(set.erase(key), model.erase(key) > 0);
      }
    }
    std::vector<std::string> all = set.all();
    std::ranges::sort(all);
    EXPECT_TRUE(std::ranges::equal(all, model));
  }
}

TEST(NormalForm, ChangesEachByteAsIfItStoodAlone) {
  for (const bool ignore_case : {false, true}) {
    for (int byte = 0; byte < 256; ++byte) {
      const std::string alone(1, static_cast<char>(byte));
      const auto changed = normal_form(alone, ignore_case);
      ASSERT_EQ(changed.has_value(), byte == 0 || (ignore_case && byte >= 'A' && byte <= 'Z'));
      for (std::size_t place = 0; place < 42; ++place) {
        const auto within = [&](const std::string& text) {
          return std::string(42, 'x').replace(place, 1, text);
        };
        ASSERT_EQ(normal_form(within(alone), ignore_case), changed.transform(within));
      }
    }
  }
}

TEST(NormalForm, OnlyAWholeAddressLosesItsCapitalsAndBlanks) {
  const std::string address = "0xd8da6bf26964af9d7eed9e03e53415d37aa96045";
  const std::string checksummed = "0xd8dA6BF26964aF9D7eEd9e03E53415D37aA96045";
  for (const std::string& spelling : {checksummed, "0X" + address.substr(2), address + "\r\n",
                                      " \t" + checksummed + " ", "\u00A0" + address}) {
    EXPECT_EQ(normal_form(spelling, /*ignore_case=*/false), address) << spelling;
  }
  for (const std::string& other :
       {address, checksummed + "0", checksummed.substr(0, 41) + " ", checksummed.substr(2),
        std::string("0xAb"), std::string(" Alice of a rather long name ")}) {
    EXPECT_EQ(normal_form(other, /*ignore_case=*/false), std::nullopt) << other;
  }
}

constexpr Presence kThere{Presence::kAlways};
constexpr Presence kGone{};

std::vector<Presence> ask(TableSnapshot& view, Position row = {100, 0}) {
  return test::must(view.find(std::vector<std::string_view>{"a", "b"}, row, {}));
}

TEST(CachedKeys, AViewKeepsSeeingTheKeysItBeganWith) {
  FakeStore store;
  CachedKeys cached_keys(store);
  cached_keys.apply({.changes = {{"a", kThere}}});
  const auto first = cached_keys.view();
  cached_keys.apply({.changes = {{"a", kGone}, {"b", kThere}}});
  const auto second = cached_keys.view();
  cached_keys.apply({.everything = Contents{KeySet()}, .changes = {{"a", kThere}}});

  EXPECT_THAT(ask(*first), ElementsAre(kThere, kGone));
  EXPECT_THAT(ask(*second), ElementsAre(kGone, kThere));
  EXPECT_THAT(ask(*cached_keys.view()), ElementsAre(kThere, kGone));
  EXPECT_THAT(store.asked, testing::IsEmpty());
}

TEST(CachedKeys, AsksTheStoreOnlyWhereOldRowsHit) {
  FakeStore store;
  const Presence found{{5, 1}};
  store.keys["a"] = found;
  CachedKeys cached_keys(store);
  cached_keys.apply({}, std::vector<KeyChange>{{"a", found}});
  EXPECT_THAT(ask(*cached_keys.view(), {3, 0}), ElementsAre(found, kGone));

  cached_keys.apply({.settled = Position::end_of(7)}, {});
  EXPECT_THAT(ask(*cached_keys.view(), {8, 0}), ElementsAre(kThere, kGone));
  EXPECT_THAT(store.asked, testing::IsEmpty());
  EXPECT_THAT(ask(*cached_keys.view(), {3, 0}), ElementsAre(found, kGone));
  EXPECT_THAT(store.asked, ElementsAre("a"));
}

}  // namespace
}  // namespace penstock::lookup
