#include "engine/schedule/schedule.h"

#include <gmock/gmock.h>

#include "engine/world.h"
#include "support/check.h"

namespace penstock::engine {
namespace {

using scripted::between;
using testing::ElementsAre;
using testing::IsEmpty;
using Subscriptions = std::vector<Subscription>;

// A cursor whose last `unfinal` blocks can still be orphaned.
Cursor at_block(std::int64_t block, std::int64_t unfinal = 0, std::string hash = "a") {
  return {Position::end_of(block), Position::end_of(block - unfinal), std::move(hash)};
}

// Each as "members after..last +waiting".
std::vector<std::string> shown(const std::vector<Read>& reads) {
  std::vector<std::string> lines;
  lines.reserve(reads.size());
  for (const Read& read : reads) {
    lines.push_back(
        fmt::format("{} {}..{}{}{}", fmt::join(read.members, ","), read.after.through.unit,
                    read.last_unit ? std::to_string(*read.last_unit) : "",
                    read.waiting.empty() ? "" : fmt::format(" +{}", fmt::join(read.waiting, ",")),
                    read.is_running ? " kept" : ""));
  }
  return lines;
}

std::vector<std::string> first_reads(const Subscriptions& all, const SourceState& source = {}) {
  return shown(schedule(all, {}, source));
}

std::vector<Read> started(const Subscriptions& all, const SourceState& source = {}) {
  std::vector<Read> reads = schedule(all, {}, source);
  for (Read& read : reads) read.is_running = true;
  return reads;
}

TEST(Schedule, ThoseAtOnePlaceShareAReader) {
  EXPECT_THAT(first_reads({{at_block(50)}, {at_block(50)}}), ElementsAre("0,1 50.."));
}

TEST(Schedule, ADelayedSinkHasItsOwnReadAndKeepsNoOtherWaiting) {
  EXPECT_THAT(first_reads({{at_block(90, 40)},
                           {.cursor = at_block(50), .emit = {.is_finalized = true}},
                           {.cursor = at_block(90, 40), .emit = {12}}}),
              ElementsAre("0 90..", "1 50..", "2 90.."));
}

TEST(Schedule, ADelayedSinkReadsUpToTheTablesThatItChecks) {
  const auto with_table_at = [](Cursor table) {
    return first_reads({{.cursor = std::move(table), .is_table = true},
                        {.cursor = at_block(50, 10), .follows = {0}, .emit = {12}}});
  };
  EXPECT_THAT(with_table_at(at_block(62, 22)), ElementsAre("0 62..", "1 50..62"));
  EXPECT_THAT(with_table_at(at_block(50, 10)), ElementsAre("0 50.."));
  EXPECT_THAT(with_table_at(at_block(50, 10, "b")), ElementsAre("0 50..", "1 50..50"));
  EXPECT_THAT(with_table_at(at_block(7)), ElementsAre("0 7.."));
}

TEST(Schedule, AfterACrashTheHindmostAreReadUpToTheNext) {
  EXPECT_THAT(first_reads({{at_block(90)}, {at_block(50)}, {at_block(70)}}),
              ElementsAre("1 50..70 +0,2"));
}

TEST(Schedule, OneFarBehindCatchesUpOverWhatIsFinalForTheOthers) {
  EXPECT_THAT(first_reads({{at_block(9000, 64)}, {at_block(-1)}}),
              ElementsAre("1 -1..8936", "0 9000.."));
}

TEST(Schedule, TheHeadIsKeptUntilTheOneBehindIsNear) {
  Subscriptions all{{at_block(9000, 64)}, {at_block(-1)}};
  std::vector<Read> reads = started(all);
  all[1].cursor = at_block(8900);
  EXPECT_THAT(shown(schedule(all, reads, {})), ElementsAre("1 -1..8936 kept", "0 9000.. kept"));

  reads[0].is_running = false;
  all = {{at_block(12'000, 64)}, {at_block(8936)}};
  EXPECT_THAT(shown(schedule(all, reads, {})), ElementsAre("1 8936..11936", "0 9000.. kept"));
  all[0].cursor = at_block(9100, 64);
  EXPECT_THAT(shown(schedule(all, reads, {})), ElementsAre("1 8936..9100 +0"));
}

TEST(Schedule, AStuckWriterPausesItsSinkAndNoOther) {
  Subscriptions all{{at_block(5), {}, {1}}, {at_block(5), {}, {0}}, {at_block(5)}};
  const std::vector<Read> reads = started(all);
  all[1].is_paused = true;
  EXPECT_THAT(shown(schedule(all, reads, {})), ElementsAre("2 5.."));
}

TEST(Schedule, ASinkWaitsForItsTableAndHoldsUpNoOther) {
  const Subscriptions all{{.cursor = at_block(-1), .is_table = true},
                          {at_block(9000, 64)},
                          {.cursor = at_block(9000, 64), .follows = {0}}};
  EXPECT_THAT(first_reads(all), ElementsAre("0 -1..8936 +2", "1 9000.."));
}

TEST(Schedule, APushedTableRunsAheadAndThenWaitsForItsSink) {
  Subscriptions all{{.cursor = at_block(0), .is_table = true, .is_pushed = true},
                    {.cursor = at_block(0), .follows = {0}}};
  const SourceState source{.final_unit = 90'000};
  const std::vector<Read> ended = schedule(all, {}, source);
  EXPECT_THAT(shown(ended), ElementsAre("0 0..90000 +1"));
  all[0].cursor = at_block(30'000);
  EXPECT_THAT(shown(schedule(all, ended, source)), ElementsAre("1 0..30000 +0"));
}

TEST(Schedule, DroppedRowsAreReadAgainOnTheirOwn) {
  EXPECT_THAT(first_reads({{.cursor = at_block(5), .dropped_through = at_block(8)}}),
              ElementsAre("0 5..8"));
}

TEST(Schedule, LevellingEndsWhereTheForemostWriterStands) {
  Subscriptions all{{at_block(5), {}, {1}}, {at_block(7000), {}, {0}}};
  const SourceState source{.goal = Goal::kLevelWriters};
  EXPECT_THAT(first_reads(all, source), ElementsAre("0 5..7000 +1"));
  all[0].cursor = at_block(7000);
  EXPECT_THAT(first_reads(all, source), IsEmpty());
}

TEST(Schedule, LevellingTakesATableNoFurtherThanTheWriters) {
  Subscriptions all{{.cursor = at_block(4000), .is_table = true},
                    {at_block(5), {}, {0, 2}},
                    {at_block(7000), {}, {0, 1}}};
  const SourceState source{.goal = Goal::kLevelWriters};
  EXPECT_THAT(first_reads(all, source), ElementsAre("1 5..4000 +0,2"));
  all[1].cursor = at_block(4000);
  EXPECT_THAT(first_reads(all, source), ElementsAre("0,1 4000..7000 +2"));
}

TEST(Schedule, APastRangeIsReadBesideTheHeadHoweverNear) {
  const Subscriptions live{{at_block(9000, 64)}};
  Subscriptions all = live;
  all.push_back({at_block(8800), 8900});
  EXPECT_THAT(shown(schedule(all, started(live), {})),
              ElementsAre("1 8800..8900", "0 9000.. kept"));
  // Only for blocks that are not final does the head wait, so that both are on one fork.
  all[1].last_unit = 8990;
  EXPECT_THAT(shown(schedule(all, started(live), {})), ElementsAre("1 8800..8990 +0"));
}

Subscriptions any_subscriptions() {
  Subscriptions all(between(1, 7));
  const std::size_t tables = between(0, 2);
  for (std::size_t id = 0; id < all.size(); ++id) {
    Subscription& each = all[id];
    each.cursor = at_block((between(0, 4) * 900) + between(0, 2), between(0, 2) * between(0, 700));
    each.is_table = id < tables;
    each.is_pushed = each.is_table && between(0, 1) == 1;
    each.is_paused = between(0, 9) == 0;
    if (between(0, 3) == 0) each.last_unit = between(0, 5000);
    if (between(0, 5) == 0) each.dropped_through = at_block(between(0, 5000));
    if (id > 0 && tables > 0 && between(0, 1) == 1) each.follows = {0};
    if (id > tables && between(0, 2) == 0 && all[id - 1].follows == each.follows) {
      each.follows.push_back(id - 1);
      all[id - 1].follows.push_back(id);
    }
  }
  return all;
}

void check_rules(const Subscriptions& all, const std::vector<Read>& reads) {
  std::map<SubscriptionId, std::size_t> read_of;
  for (const auto& [i, read] : std::views::enumerate(reads)) {
    for (const SubscriptionId id : read.all()) RC_ASSERT(read_of.emplace(id, i).second);
  }
  for (SubscriptionId id = 0; id < all.size(); ++id) {
    const auto is_paused = [&](SubscriptionId each) { return all[each].is_paused; };
    RC_ASSERT(read_of.contains(id) ==
              (!is_paused(id) && std::ranges::none_of(all[id].follows, is_paused)));
  }
  for (const auto& [id, place] : read_of) {
    const Read& read = reads[place];
    const Cursor& cursor = all[id].cursor;
    const std::int64_t last = read.last_unit.value_or(INT64_MAX);
    for (const Read& behind : std::span(reads).first(place))
      RC_ASSERT(behind.last_unit.value_or(INT64_MAX) <= cursor.final_through.unit);
    for (const SubscriptionId followed : all[id].follows) RC_ASSERT(read_of.at(followed) >= place);
    if (std::ranges::contains(read.members, id)) {
      RC_ASSERT(same_place(cursor, read.after));
    } else {
      RC_ASSERT((read.runs_ahead ? !all[id].is_table : last <= cursor.through.unit));
    }
  }
}

TEST(Schedule, KeepsItsRulesAsSubscriptionsPauseAndResume) {
  test::for_all(
      [] {
        Subscriptions all = any_subscriptions();
        const SourceState source{.final_unit = between(0, 5000)};
        std::vector<Read> reads = started(all, source);
        check_rules(all, reads);
        RC_ASSERT(shown(schedule(all, reads, source)) == shown(reads));
        for (Subscription& each : all) each.is_paused = between(0, 9) == 0;
        check_rules(all, schedule(all, reads, source));
      },
      2000);
}

}  // namespace
}  // namespace penstock::engine
