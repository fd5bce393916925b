#include "engine/write/batcher.h"

#include <gmock/gmock.h>

#include "connector/checkpoint_json.h"
#include "support/rows.h"

namespace penstock::engine {
namespace {

Cursor at(std::int64_t unit) { return {.through = Position::end_of(unit), .anchor = "hash"}; }

// Units from `first` on, with these numbers of rows.
Rows units(std::int64_t first, const std::vector<int>& sizes) {
  std::vector<test::KeyedRow> rows;
  auto points = std::make_shared<std::vector<Cursor>>();
  for (const int size : sizes) {
    for (int index = 0; index < size; ++index) rows.push_back({{first, index}, "id"});
    points->push_back(at(first++));
  }
  return {test::keyed_batch("s", rows), points};
}

std::vector<Position> positions_in(const Commit& commit) {
  std::vector<Position> all;
  for (const Batch& batch : commit.batches) all.append_range(batch.positions);
  return all;
}

TEST(Batcher, EveryCommitHoldsExactlyTheRowsThatItsCursorAdds) {
  test::for_all([] {
    const auto deliveries = *rc::gen::resize(
        8, rc::gen::container<std::vector<std::vector<int>>>(
               rc::gen::nonEmpty(rc::gen::container<std::vector<int>>(rc::gen::inRange(0, 60)))));
    const std::int64_t max_rows = *rc::gen::resize(100, rc::gen::inRange(1, 12));
    Batcher batcher({.max_rows = max_rows}, {{"s", Cursor{}}});
    std::vector<Commit> commits;
    std::vector<Position> sent;
    std::int64_t next = 0;
    for (const auto& sizes : deliveries) {
      const Rows rows = units(next, sizes);
      sent.append_range(rows.batch.positions);
      next += std::ssize(sizes);
      commits.append_range(batcher.add(rows.batch.size() > 0 ? std::optional(rows) : std::nullopt,
                                       {"s", at(next - 1)}));
    }
    if (batcher.has_work()) commits.push_back(batcher.flush());

    Position reached;
    for (const Commit& commit : commits) {
      const Position through = commit.checkpoint.at("s").through;
      const std::vector due(std::ranges::upper_bound(sent, reached),
                            std::ranges::upper_bound(sent, through));
      RC_ASSERT(positions_in(commit) == due);
      if (std::ssize(due) > max_rows) RC_ASSERT(due.front().unit == due.back().unit);
      reached = through;
    }
    RC_ASSERT(reached.unit == next - 1);
  });
}

TEST(Batcher, FlushesAtOnceWhenCaughtUpUnlessToldToWait) {
  EXPECT_EQ(Batcher({}, {}).add(units(0, {1}), {"s", at(0), true}).size(), 1);
  EXPECT_EQ(Batcher({}, {}).add(units(0, {1}), {"s", at(0), false}).size(), 0);
  EXPECT_EQ(Batcher({}, {}).add({}, {"s", at(0), true}).size(), 1);
  EXPECT_EQ(Batcher({}, {{"s", at(0)}}).add({}, {"s", at(0), true}).size(), 0);
  EXPECT_EQ(Batcher({.flush_when_caught_up = false}, {}).add({}, {"s", at(0), true}).size(), 0);
  EXPECT_EQ(Batcher({.max_bytes = 1}, {}).add(units(0, {1}), {"s", at(0), false}).size(), 1);
}

TEST(Batcher, ARewindDropsOrphansThatAreStillWaiting) {
  Batcher batcher({}, {});
  batcher.add(units(5, {1, 2}), {"s", at(6)});
  const Commit commit = batcher.rewind({"s", at(5)});
  EXPECT_EQ(positions_in(commit), (std::vector<Position>{{5, 0}}));
  EXPECT_EQ(commit.checkpoint.at("s"), at(5));
  EXPECT_EQ(commit.rewind->cursor, at(5));
  EXPECT_FALSE(batcher.flush().rewind);
}

// Stored positions depend on these two formats: a change here needs a new version.

TEST(StoredFormats, CheckpointVersion1IsRead) {
  const Checkpoint checkpoint{{"a", {Position::end_of(7), Position::end_of(5), "0xab", "chain 1"}},
                              {"b\"", {{3, 4}, {}, ""}}};
  const std::string json =
      R"({"a":{"version":1,"unit":7,"final_unit":5,"anchor":"0xab","identity":"chain 1"},)"
      R"("b\"":{"version":1,"unit":3,"index":4,"final_unit":-1,"anchor":""}})";
  EXPECT_EQ(checkpoint_from_json(json).value(), checkpoint);
  EXPECT_FALSE(checkpoint_from_json(R"({"a":{"version":1,"unit":"7"}})"));
}

TEST(StoredFormats, CheckpointVersion2) {
  const Checkpoint checkpoint{
      {"a", {Position::end_of(7), Position::end_of(5), "0xab", "", "5:0000000a0000000b"}},
      {"b\"", {{3, 4}, {}, ""}}};
  const std::string json = R"({"a":{"version":2,"unit":7,"final_unit":5,"anchor":"0xab",)"
                           R"("trail":"5:0000000a0000000b"},)"
                           R"("b\"":{"version":2,"unit":3,"index":4,"final_unit":-1,"anchor":""}})";
  EXPECT_EQ(to_json(checkpoint), json);
  EXPECT_EQ(checkpoint_from_json(json).value(), checkpoint);
  EXPECT_EQ(checkpoint_from_json(R"({"a":{"version":4}})").error().hint, "upgrade Penstock");
}

TEST(StoredFormats, RoutingVersion1) {
  std::vector<test::KeyedRow> rows;
  rows.reserve(12);
  for (int unit = 0; unit < 12; ++unit) rows.push_back({{unit, 0}, fmt::format("log_{}", unit)});
  const auto writers_under = [&](std::vector<std::string> key) {
    const auto parts = test::must(Routing{4, std::move(key)}.split(test::keyed_batch("s", rows)));
    std::string writers(rows.size(), '?');
    for (std::size_t i = 0; i < parts.size(); ++i) {
      for (const Position row : parts[i].positions) writers[row.unit] = static_cast<char>('0' + i);
    }
    return writers;
  };
  EXPECT_EQ(writers_under({}), "031202133322");
  EXPECT_EQ(writers_under({"id"}), "201102313322");
  EXPECT_EQ(writers_under({"id", "unit"}), "220302231210");
}

}  // namespace
}  // namespace penstock::engine
