#include <gmock/gmock.h>

#include "sinks/postgres/changes.h"
#include "support/rows.h"

namespace penstock::sinks::pg {
namespace {

TEST(NetChanges, EqualApplyingTheRowsOneByOne) {
  test::for_all([](const std::vector<std::pair<std::uint8_t, bool>>& drawn, bool updates) {
    std::map<std::string, std::int32_t> expected{{"0", -1}, {"1", -1}};
    auto actual = expected;
    const auto write = [&](auto& table, const std::string& id, std::int32_t row) {
      if (updates || !table.contains(id)) table[id] = row;
    };

    std::vector<test::KeyedRow> rows;
    for (const auto& [number, deletes] : drawn) {
      const auto row = static_cast<std::int32_t>(rows.size());
      rows.push_back({{row, 0}, std::to_string(number % 5), deletes ? "d" : "i"});
      if (deletes) {
        expected.erase(rows.back().id);
      } else {
        write(expected, rows.back().id, row);
      }
    }

    const std::vector batches{test::keyed_batch("s", rows)};
    const Changes changes =
        net_changes(batches, {"id"}, updates ? OnConflict::kUpdate : OnConflict::kNothing);
    for (const RowRef each : changes.deletes) actual.erase(rows[each.row].id);
    std::set<std::string> written;
    for (const RowRef each : changes.writes) {
      RC_ASSERT(written.insert(rows[each.row].id).second);
      write(actual, rows[each.row].id, each.row);
    }
    RC_ASSERT(actual == expected);
  });
}

TEST(NulCharacters, AreReplacedAndCounted) {
  using namespace std::string_literals;
  Batch batch = test::keyed_batch("s", {{{1, 0}, "\0"s}, {{1, 1}, "a\0b\0"s}, {{1, 2}, "c"}});
  batch = batch.slice(1, 2);
  EXPECT_EQ(replace_nul_characters(batch).value(), 1);
  EXPECT_EQ(test::id_at(batch, 0), "a\uFFFDb\uFFFD");
  EXPECT_EQ(test::id_at(batch, 1), "c");
}

}  // namespace
}  // namespace penstock::sinks::pg
