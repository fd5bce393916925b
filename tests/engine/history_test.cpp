#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "engine/history/difference.h"
#include "engine/history/lanes.h"
#include "engine/history/receipt.h"
#include "engine/write/batcher.h"
#include "support/rows.h"

namespace penstock::engine {
namespace {

using lookup::Interval;
using lookup::Intervals;
using lookup::Region;

Cursor cursor_with_receipt(std::int64_t block, std::string history) {
  return {.through = Position::end_of(block), .history = std::move(history)};
}

TEST(Receipt, TellsByWhichKeysEachBlockWasLastJudgedThroughAnyForks) {
  test::for_all([] {
    constexpr std::int64_t kTable = 7;
    const Receipt blank{.lineage = "a", .paid = {{kTable, Region()}}};
    Batcher batcher({}, {{"s", {.history = blank.text()}}});
    std::vector<std::int64_t> judged_through;  // By block.
    std::int64_t serial = 0;
    for (const int step : *rc::gen::container<std::vector<int>>(rc::gen::inRange(-3, 6))) {
      serial += *rc::gen::element(0, 0, 1, 5);
      const std::int64_t blocks = std::max<std::int64_t>(std::ssize(judged_through) + step, 1);
      const Cursor end{.through = Position::end_of(blocks - 1)};
      if (blocks == std::ssize(judged_through)) continue;
      const Commit commit = blocks < std::ssize(judged_through)
                                ? batcher.rewind({"s", end})
                                : batcher.add({}, {"s", end, true}, {{kTable, serial}}).at(0);
      judged_through.resize(blocks, serial);

      Region due;
      for (const auto [block, last] : std::views::enumerate(judged_through))
        due = due | Region(Interval{1, last}, Interval{block, block});
      RC_ASSERT(test::must(Receipt::of(commit.checkpoint.at("s"))).paid.at(kTable) == due);
    }
  });
}

// Stored positions depend on this: a change here needs a new version of the cursor.
TEST(Receipt, IsReadAsItWasStoredUpToItsCursor) {
  const Receipt receipt =
      test::must(Receipt::of(cursor_with_receipt(20, "ab 9 4;1:1-3{[0,)} 4-4{[21,)};2:")));
  EXPECT_EQ(receipt.origin, 9);
  EXPECT_EQ(receipt.unsure_through, 4);
  EXPECT_EQ(receipt.text(), "ab 9 4;1:1-3{[0,21)};2:");
  for (const char* damaged : {"ab", "ab 9 x;1:", "ab 9 4;1", "ab 9 4;x:", "ab 9 4;1:1-3", ";"})
    EXPECT_FALSE(Receipt::of(cursor_with_receipt(20, damaged))) << damaged;
}

TEST(Lanes, AKeyThatFollowsALargeImportGetsAScanOfItsOwn) {
  Lanes lanes(100);
  Intervals owed = Interval{1, 1000};
  EXPECT_EQ(lanes.claim(Lanes::kExpress, owed).text(), "{[901,1001)}");
  EXPECT_EQ(lanes.claim(2, owed).text(), "{[1,101)}");
  EXPECT_EQ(lanes.claim(3, owed).text(), "{[101,201)}");
  EXPECT_FALSE(lanes.must_yield(Lanes::kExpress, owed));

  owed = Interval{1, 1001};
  EXPECT_TRUE(lanes.must_yield(Lanes::kExpress, owed));
  EXPECT_FALSE(lanes.must_yield(2, owed));
  EXPECT_EQ(lanes.claim(Lanes::kExpress, owed).text(), "{[1001,1002)}");
}

TEST(Lanes, NoKeyIsInTwoScansOfOldBlocksAndNoLaneIdlesWhileOneWaits) {
  test::for_all([] {
    constexpr std::int64_t kWidth = 4;
    Lanes lanes(kWidth);
    std::array<Intervals, Lanes::kCount> held;
    Intervals owed;
    std::int64_t serial = 0;
    for (const int added : *rc::gen::container<std::vector<int>>(rc::gen::element(0, 0, 1, 9))) {
      owed = owed | Interval{serial + 1, serial + added};
      serial += added;
      const std::size_t lane = *rc::gen::element(1UZ, 2UZ, 3UZ);
      if (*rc::gen::arbitrary<bool>()) owed = owed - held[lane];
      held[lane] = {};
      const Intervals waiting = std::ranges::fold_left(held, owed, std::minus());

      held[lane] = lanes.claim(lane, owed);
      RC_ASSERT((held[lane] - waiting).empty());
      RC_ASSERT(held[lane].count() <= kWidth);
      RC_ASSERT(held[lane].empty() == waiting.empty());
      if (lane != Lanes::kExpress) RC_ASSERT(held[lane].hull().first == waiting.hull().first);
    }
  });
}

// A row's `operation` stands for the columns that are not its key.
using SinkRow = std::tuple<Position, std::string, std::string>;

std::vector<SinkRow> sink_rows(const Batch& batch) {
  std::vector<SinkRow> rows;
  rows.reserve(batch.size());
  for (std::int64_t row = 0; row < batch.size(); ++row) {
    rows.emplace_back(batch.positions[row], test::id_at(batch, row),
                      static_cast<const arrow::StringArray&>(*batch.rows->column(2)).Value(row));
  }
  return rows;
}

Batch some_sink_rows() {
  std::vector<test::KeyedRow> rows;
  for (const Position at : {Position{1, 0}, Position{1, 1}, Position{2, 0}, Position{2, 1}}) {
    for (int left = *rc::gen::element(0, 1, 1, 2); left > 0; --left)
      rows.push_back({at, *rc::gen::element("a", "b"), *rc::gen::element("in", "self")});
  }
  return test::keyed_batch("s", rows);
}

TEST(Difference, TurnsATableWithoutAKeyIntoTheOneThatMoreKeysGive) {
  test::for_all([] {
    const Batch before = some_sink_rows();
    const Batch after = some_sink_rows();
    const auto [added, revision] = test::must(difference(before, after, {}, Position()));
    std::multiset<SinkRow> table(std::from_range, sink_rows(before));
    if (revision) {
      for (const SinkRow& row : sink_rows(revision->before)) {
        RC_ASSERT(table.contains(row));
        table.erase(table.find(row));
      }
      table.insert_range(sink_rows(revision->after));
    }
    table.insert_range(sink_rows(added));
    RC_ASSERT(std::ranges::is_permutation(table, sink_rows(after)));
  });
}

TEST(Difference, LeavesEachKeyTheRowThatItsBlockWouldHave) {
  test::for_all([] {
    const HistoryStyle style{.key = {"id"}, .first_stays = *rc::gen::arbitrary<bool>()};
    // The block is part of the key.
    using Table = std::map<std::pair<std::int64_t, std::string>, std::string>;
    const auto write = [](Table table, const Batch& batch, bool overwrites) {
      for (const auto& [at, id, value] : sink_rows(batch)) {
        if (overwrites || !table.contains({at.unit, id})) table[{at.unit, id}] = value;
      }
      return table;
    };
    const Batch before = some_sink_rows();
    const Batch after = some_sink_rows();
    const auto [added, revision] = test::must(difference(before, after, style, Position()));

    Table table = write(write({}, before, !style.first_stays), added, !style.first_stays);
    if (revision) {
      for (const auto& [at, id, value] : sink_rows(revision->before)) table.erase({at.unit, id});
      table = write(table, revision->after, true);
    }
    RC_ASSERT(table == write({}, after, !style.first_stays));
  });
}

TEST(Difference, SendsNothingForRowsThatNoNewKeyChanges) {
  const Batch rows = test::keyed_batch("s", {{{1, 0}, "a"}, {{1, 0}, "a"}, {{2, 0}, "b"}});
  for (const HistoryStyle& style : {HistoryStyle(), HistoryStyle{.key = {"id"}}}) {
    const auto [added, revision] = test::must(difference(rows, rows, style, Position::end_of(1)));
    EXPECT_EQ(added.size(), 0);
    EXPECT_FALSE(revision);
  }
}

}  // namespace
}  // namespace penstock::engine
