#include <gmock/gmock.h>

#include "engine/world.h"

namespace penstock::engine::scripted {
namespace {

std::string random_sink(std::string_view name, std::string_view from) {
  return fmt::format("  {}: {{type: store, from: {}, parallelism: {}, batch_size: {}{}}}\n", name,
                     from, between(1, 4), between(1, 10), between(0, 1) ? ", primary_key: id" : "");
}

TEST(Recovery, EverySinkEndsWithTheCanonicalRowsExactlyOnce) {
  test::for_all(
      [] {
        World world;
        const auto sinks = [](bool with_late) {
          return random_sink("all", "both") + (with_late ? random_sink("late", "a") : "");
        };
        for (int round = 0; round < 6; ++round) {
          world.grow(between(0, 5), between(1, 8));
          world.chain.units_per_step = between(1, 5);
          for (const auto* name : {"all", "late"}) {
            world.stores[name].commits_until_crash = between(0, 14);
            world.stores[name].commits_until_lost_reply = between(0, 60);
          }
          const auto outcome = world.run_job(sinks(round > 2));
          if (!outcome) RC_ASSERT(outcome.error().message == "crashed");
        }
        for (auto& [name, store] : world.stores) store.commits_until_crash = -1;
        test::must(world.run_job(sinks(true)));
        RC_ASSERT(world.stores["all"].sorted_ids() == world.canonical_ids({"a", "b"}));
        RC_ASSERT(world.stores["late"].sorted_ids() == world.canonical_ids({"a"}));
      },
      60);
}

TEST(Recovery, AFailedReaderIsReopenedWithoutItsUncoveredRows) {
  World world;
  world.chain.forks.resize(9);
  world.chain.reads_until_fault = 3;  // Rows, progress, rows, then the fault.
  test::must(world.run_job("  all: {type: store, from: both}\n"));
  EXPECT_EQ(world.stores["all"].sorted_ids(), world.canonical_ids({"a", "b"}));
  EXPECT_EQ(world.chain.readers_opened, 6);
}

TEST(Recovery, ResumesFromWhatIsLeftAfterAFailover) {
  World world;
  world.grow(0, 6);
  const std::string sink = "  all: {type: store, from: both, batch_size: 3, parallelism: 2}\n";
  test::must(world.run_job(sink));
  world.grow(0, 9);
  world.stores["all"].commits_until_failover = 4;
  test::must(world.run_job(sink));
  EXPECT_LT(world.stores["all"].commits_until_failover, 0);
  EXPECT_EQ(world.stores["all"].sorted_ids(), world.canonical_ids({"a", "b"}));
}

TEST(Recovery, SinksShareAReaderUnlessOneIsFarBehind) {
  const std::string two = "  one: {type: store, from: both}\n  two: {type: store, from: both}\n";
  World world;
  world.chain.units_per_step = 500;
  world.chain.forks.resize(1500);
  world.chain.final_unit = 1499;
  test::must(world.run_job(two));
  EXPECT_EQ(world.chain.readers_opened.exchange(0), 2);

  world.chain.forks.resize(1501);
  test::must(world.run_job(two + "  added: {type: store, from: a}\n"));
  // The others' tasks, its own, and one for what was not final when it began, if it was quicker.
  EXPECT_THAT(world.chain.readers_opened.load(), testing::AllOf(testing::Ge(3), testing::Le(5)));
  EXPECT_EQ(world.stores["added"].sorted_ids(), world.canonical_ids({"a"}));
  EXPECT_EQ(world.stores["two"].sorted_ids(), world.canonical_ids({"a", "b"}));
}

}  // namespace
}  // namespace penstock::engine::scripted
