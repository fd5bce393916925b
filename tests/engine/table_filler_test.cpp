#include <gmock/gmock.h>

#include "engine/world.h"
#include "sql/parse/canonical_text.h"

namespace penstock::engine::scripted {
namespace {

// An id is "a-<unit>-<fork>-<index>". Keys recur, and differ between forks.
constexpr std::string_view kKeySql =
    "CAST((unit * 7 + CAST(split_part(id, '-', 3) AS BIGINT) * 5 + "
    "CAST(split_part(id, '-', 4) AS BIGINT) * 11) % {} AS TEXT)";

struct Rule {
  bool next_row = false;
  int distinct_keys = 23;
  int source_batch = 1000;

  // Only a block's last row adds its key, unless every row does.
  std::string pipeline(const std::vector<std::string>& sinks, int writers = 1) const {
    const std::string key = fmt::format(kKeySql, distinct_keys);
    std::string text = fmt::format(
        "sources: {{a: {{type: chain, batch_size: {}}}}}\n"
        "transforms:\n"
        "  passed:\n    type: sql\n    primary_key: id\n"
        "    sql: SELECT * FROM a WHERE {} dynamic_table_check('seen', {})\n"
        "  seen:\n    type: dynamic_table\n    backend_type: InMemory\n"
        "    backend_entity_name: seen\n    visible_from: {}\n"
        "    sql: SELECT {} FROM a WHERE {}\n"
        "sinks:\n",
        source_batch, next_row ? "NOT" : "", key, next_row ? "next_row" : "same_block", key,
        next_row ? "true" : "id LIKE '%-2'");
    for (const auto& name : sinks) {
      text += fmt::format("  {}: {{type: store, from: passed, batch_size: 2, parallelism: {}}}\n",
                          name, writers);
    }
    return text;
  }

  std::vector<std::string> expected(const Chain& chain) const {
    std::set<std::int64_t> seen;
    std::vector<std::string> ids;
    for (std::int64_t unit = 0; unit < std::ssize(chain.forks); ++unit) {
      const auto key = [&](std::int64_t index) {
        return ((unit * 7) + (chain.forks[unit] * 5) + (index * 11)) % distinct_keys;
      };
      if (!next_row && chain.has_blocks) seen.insert(key(2));
      for (const auto& row : chain.rows("a", unit, unit)) {
        const std::int64_t index = row.position.index;
        if (!next_row && index == 2) seen.insert(key(2));
        if (next_row ? seen.insert(key(index)).second : seen.contains(key(index))) {
          ids.push_back(row.id);
        }
      }
    }
    std::ranges::sort(ids);
    return ids;
  }
};

TEST(TableFiller, ResultsDependOnlyOnTheFinalChain) {
  test::for_all(
      [] {
        World world;
        world.chain.has_blocks = between(0, 2) > 0;
        Rule rule{.next_row = between(0, 1) == 1, .distinct_keys = between(2, 60)};
        const auto run = [&](bool with_late) {
          rule.source_batch = between(1, 20);
          world.chain.units_per_step = between(1, 9);
          return world.run_file(rule.pipeline(with_late ? std::vector<std::string>{"first", "late"}
                                                        : std::vector<std::string>{"first"},
                                              between(1, 3)));
        };
        for (int round = 0; round < 5; ++round) {
          world.grow(between(0, 5), between(1, 8));
          world.chain.final_unit =
              std::max(world.chain.final_unit, std::ssize(world.chain.forks) - between(2, 9));
          for (const auto* name : {"first", "late"}) {
            world.stores[name].commits_until_crash = between(0, 10);
          }
          const auto outcome = run(round > 2);
          if (!outcome) RC_ASSERT(outcome.error().message == "crashed");
        }
        for (auto& [name, store] : world.stores) store.commits_until_crash = -1;
        test::must(run(true));
        RC_ASSERT(world.stores["first"].sorted_ids() == rule.expected(world.chain));
        RC_ASSERT(world.stores["late"].sorted_ids() == rule.expected(world.chain));
      },
      40);
}

TEST(TableFiller, ASinkFarBehindSeesEachKeyFromWhereItWasFound) {
  World world;
  const Rule rule{.next_row = true, .distinct_keys = 5003, .source_batch = 100'000};
  world.chain.units_per_step = 400;
  world.grow(0, 2500);
  world.chain.final_unit = 2490;
  test::must(world.run_file(rule.pipeline({"first"})));
  world.grow(5, 1500);
  world.chain.final_unit = 3990;
  test::must(world.run_file(rule.pipeline({"first", "late"})));
  EXPECT_EQ(world.stores["first"].sorted_ids(), rule.expected(world.chain));
  EXPECT_EQ(world.stores["late"].sorted_ids(), rule.expected(world.chain));
}

TEST(TableFiller, SinksWaitForATableThatIsFarBehind) {
  World world;
  const Rule rule{.next_row = true, .distinct_keys = 5003, .source_batch = 100'000};
  world.chain.units_per_step = 400;
  world.grow(0, 1500);
  world.chain.final_unit = 1490;
  test::must(world.run_file(rule.pipeline({"first"})));
  std::filesystem::remove_all(world.home.path() / "state");
  world.grow(0, 500);
  test::must(world.run_file(rule.pipeline({"first"})));
  EXPECT_EQ(world.stores["first"].sorted_ids(), rule.expected(world.chain));
}

TEST(TableFiller, AForkDuringAReplayIsNotJudgedByTheOldKeys) {
  World world;
  const Rule rule{.next_row = true, .distinct_keys = 40};
  world.grow(0, 12);
  test::must(world.run_file(rule.pipeline({"first"})));
  world.chain.on_next_reader = [&] { world.grow(8, 0); };
  test::must(world.run_file(rule.pipeline({"first", "late"})));
  EXPECT_EQ(world.stores["late"].sorted_ids(), rule.expected(world.chain));
}

// Digests of these texts are stored.
TEST(Definition, IgnoresLayoutAndBlockBounds) {
  Diagnostics diagnostics;
  const auto query = sql::parse_query("SELECT  Id -- why\nFROM a WHERE x = 'A b';", diagnostics);
  EXPECT_EQ(sql::canonical_text(query.value()), "select id from a where x = '3:A b ");
  const auto filter = sql::parse_filter(
      "n BETWEEN 1 AND 5 AND x = 1 AND 7 > n AND n <> 3 AND n < x", "a", diagnostics);
  EXPECT_EQ(sql::canonical_filter(filter.value(), "n"), "x = 1 ; n <> 3 ; n < x ; ");
}

TEST(Definition, LeavesOutOnlyTheColumnsThatNothingCanRead) {
  const auto lineage = [](std::string_view last, std::string_view feeder) {
    Diagnostics diagnostics;
    return sql::canonical_lineage(sql::parse_query(last, diagnostics).value(),
                                  std::vector{sql::parse_query(feeder, diagnostics).value()});
  };
  EXPECT_EQ(lineage("SELECT k FROM f",
                    "SELECT n + 1 AS x, id AS k, y, 2 AS z, unnest(l) AS u FROM a WHERE z > 1"),
            "select k from f ; select id as k , 2 as z , unnest ( l ) as u , from a where z > 1 ");
  EXPECT_NE(lineage("SELECT * FROM f", "SELECT a FROM t"),
            lineage("SELECT * FROM f", "SELECT b FROM t"));
}

}  // namespace
}  // namespace penstock::engine::scripted
