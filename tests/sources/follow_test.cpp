#include <random>

#include <gmock/gmock.h>

#include "sources/following.h"
#include "support/check.h"

namespace penstock::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST(Follower, EndsWithExactlyTheCanonicalRowsWhateverHappens) {
  std::size_t rewinds = 0;
  const auto property = [&] {
    const auto seed = *rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<unsigned>()));
    std::mt19937 random(seed);
    const auto node = std::make_shared<FakeNode>();
    const Storm storm(*node, seed + 1);
    const std::int64_t confirmations = random() % 3 == 0 ? 2 : 0;
    const std::int64_t first = random() % 3 == 0 ? node->head - (node->head / 8) : 0;
    Consumer consumer(node, fmt::format("finality_depth: {}\nconfirmations: {}\nstart_at: {}",
                                        node->finality_lag, confirmations, first));
    follow_through(storm, *node, consumer, random, confirmations);
    RC_ASSERT(consumer.rows() == node->rows(first, node->head - confirmations));
    rewinds += consumer.rewinds.size();
  };
  for_all(property, 60);
  EXPECT_GT(rewinds, 20);
}

TEST_F(Following, SparseHistoryTakesFewRequestsAndOnlyTheHeadersItNeeds) {
  node->sends_timestamps = false;
  for (int i = 0; i < 5; ++i) {
    node->mine(1, 2);
    node->mine(2'000'000, 0);
  }
  Consumer consumer(node, "");
  must(consumer.read_through(node->head));
  EXPECT_EQ(consumer.rows(), node->rows(0, node->head));
  EXPECT_TRUE(consumer.caught_up);
  EXPECT_LT(node->requests, 110);
  EXPECT_LT(node->calls["eth_getBlockByNumber"], 130);
}

TEST_F(Following, ASuddenlyDenseRangeArrivesInBoundedBatches) {
  node->mine(5000, 0);
  node->mine(200, 100);
  node->mine(100, 0);
  Consumer consumer(node, "");
  must(consumer.read_through(node->head));
  EXPECT_EQ(consumer.rows(), node->rows(0, node->head));
  EXPECT_LT(consumer.largest_batch, 17'000);
}

TEST_F(Following, AFixedRangeLimitIsSeldomHitAgain) {
  node->max_range = 1000;
  node->mine(300'000, 0);
  int ranges = 0;
  node->on_request = [&](const http::Request& request) {
    ranges += request.body.contains("fromBlock") && request.body.contains("ByNumber") ? 1 : 0;
    return std::nullopt;
  };
  Consumer consumer(node, "");
  must(consumer.read_through(node->final_block()));
  EXPECT_LT(ranges, 450);
  EXPECT_LT(node->calls["eth_getLogs"] + node->calls["eth_getBlockByNumber"], (2.5 * ranges) + 50);
}

TEST_F(Following, RateLimitsKeepTheRangeAndStillLetItFinish) {
  node->sends_timestamps = false;
  node->mine(300, 1);
  int allowance = 0;
  int refused = 0;
  node->on_request = [&](const http::Request&) {
    allowance = 10;
    return std::nullopt;
  };
  node->on_call = [&](const FakeCall&) -> std::optional<std::string> {
    if (--allowance >= 0) return std::nullopt;
    ++refused;
    return FakeNode::error("request rate exceeded");
  };
  Consumer consumer(node, "");
  must(consumer.read_through(node->final_block()));
  EXPECT_EQ(consumer.rows(), node->rows(0, node->final_block()));
  EXPECT_GT(refused, 0);
  EXPECT_LT(node->calls["eth_getLogs"], 40);
}

TEST_F(Following, AForkWhileStoppedUndoesOnlyTheOrphans) {
  for (const bool keeps_orphans : {true, false}) {
    node = std::make_shared<FakeNode>();
    node->keeps_orphans = keeps_orphans;
    node->mine(50, 1);
    Consumer consumer(node, "");
    must(consumer.read_through(50));
    node->drop_blocks(3);
    node->mine(200, 2);  // The fork is final by now.
    EXPECT_EQ(must(consumer.source().surviving(*consumer.cursor, {})).through.unit, 47);

    consumer.restart_process();
    must(consumer.read_through(node->head));
    EXPECT_EQ(consumer.rewinds.at(0).anchor, node->block(47).hash);
    EXPECT_EQ(consumer.rows(), node->rows(0, node->head));
  }
}

TEST_F(Following, AReaderAtItsBoundReportsForksUntilTheBoundIsFinal) {
  node->mine(50, 1);
  Consumer consumer(node, "end_block: 45");
  while (!consumer.caught_up) must(consumer.step());
  {
    const std::scoped_lock lock(node->mutex);
    node->drop_blocks(8);
    node->mine(60, 2);
  }
  while (consumer.cursor->final_through.unit < 45) must(consumer.step());
  consumer.close_reader();
  EXPECT_EQ(consumer.rows(), node->rows(0, 45));
}

TEST_F(Following, HeadersThatStraddleTwoForksAreNotTrusted) {
  node->mine(10, 1);
  bool forked = false;
  node->on_call = [&](const FakeCall& call) -> std::optional<std::string> {
    if (call.text.contains(R"(["0x7")") && !std::exchange(forked, true)) {
      node->drop_blocks(6);
      node->mine(6, 2);
    }
    return std::nullopt;
  };
  Consumer consumer(node, "");
  must(consumer.read_through(9));
  EXPECT_TRUE(forked);
  EXPECT_EQ(consumer.rows(), node->rows(0, 9));
}

TEST_F(Following, LogsOfAnotherForkThanTheHeaderAreNotTrusted) {
  node->mine(3, 1);
  bool misled = false;
  node->on_call = [&](const FakeCall& call) -> std::optional<std::string> {
    const bool asks = call.method == "eth_getLogs" && call.text.contains(node->block(2).hash);
    if (!asks || std::exchange(misled, true)) return std::nullopt;
    return fmt::format(
        R"("result":[{{"address":"0x{0:040x}","topics":[],"data":"0x","blockNumber":"0x2",)"
        R"("blockHash":"0x{0:064x}","transactionHash":"0x{0:064x}","transactionIndex":"0x0",)"
        R"("logIndex":"0x0","blockTimestamp":"0x1"}}])",
        0xbad);
  };
  Consumer consumer(node, "");
  must(consumer.read_through(3));
  EXPECT_TRUE(misled);
  EXPECT_EQ(consumer.rows(), node->rows(0, 3));
}

TEST_F(Following, ASecondForkDuringTheSearchForTheFirstIsFollowed) {
  node->keeps_orphans = false;
  node->mine(50, 1);
  Consumer consumer(node, "");
  must(consumer.read_through(50));
  node->drop_blocks(3);
  node->mine(4, 2);
  bool forked_again = false;
  node->on_call = [&](const FakeCall& call) -> std::optional<std::string> {
    if (call.text.contains(R"(["0x30")") && !std::exchange(forked_again, true)) {
      node->drop_blocks(9);
      node->mine(10, 3);
    }
    return std::nullopt;
  };
  must(consumer.read_through(52));
  EXPECT_TRUE(forked_again);
  EXPECT_EQ(consumer.rows(), node->rows(0, 52));
}

TEST_F(Following, AHeadThatGoesBackIsNoFork) {
  node->mine(50, 1);
  Consumer consumer(node, "");
  must(consumer.read_through(50));
  node->lag = 40;
  consumer.request = {};
  must(consumer.step());
  EXPECT_THAT(consumer.passing_faults.at(0), HasSubstr("reports its head as 10"));
  EXPECT_TRUE(consumer.rewinds.empty());
}

TEST_F(Following, APositionWithoutATrailFallsBackToItsFinalBlockAndThenGainsOne) {
  node->keeps_orphans = false;
  node->mine(100, 1);
  Consumer consumer(node, "");
  must(consumer.read_through(100));
  consumer.cursor->trail.clear();  // As version 1 stored it.
  const Cursor stored = *consumer.cursor;
  node->mine(1, 1);
  must(consumer.read_through(101));
  const Cursor upgraded = *consumer.cursor;

  node->drop_blocks(3);
  node->mine(4, 2);
  consumer.restart_process();
  EXPECT_EQ(must(consumer.source().surviving(stored, {})).through.unit, 52);
  node->drop_blocks(90);
  node->mine(100, 2);
  consumer.restart_process();
  EXPECT_THAT(consumer.source().surviving(upgraded, {}).error().message, HasSubstr("was final"));
}

TEST_F(Following, TheNewestBlocksStayUndoableWhateverTheTagSays) {
  node->finality_lag = 0;
  node->keeps_orphans = false;
  for (const int depth : {2, 20, 48}) {
    node->mine(100, 1);
    Consumer consumer(node, "");
    must(consumer.read_through(node->head));
    EXPECT_EQ(consumer.cursor->final_through.unit, node->head - 48);
    const std::int64_t fork = node->head - depth;
    node->drop_blocks(depth);
    node->mine(depth + 1, 2);
    consumer.restart_process();
    must(consumer.read_through(node->head));
    EXPECT_EQ(consumer.rewinds.at(0).through.unit, fork);
    EXPECT_EQ(consumer.rows(), node->rows(0, node->head));
  }
}

TEST_F(Following, TheFinalBlockIsKnownHoweverFarItTrails) {
  node->keeps_orphans = false;
  node->mine(400, 0);
  Consumer consumer(node, "finality_depth: 300");
  must(consumer.read_through(400));
  node->mine(100, 0);
  must(consumer.read_through(500));
  node->drop_blocks(301);
  node->mine(400, 1);
  consumer.restart_process();
  EXPECT_THAT(consumer.read_through(599).error().message, HasSubstr("block 200 was final"));
}

TEST_F(Following, AForkBetweenTwoRangesOfBlocksThatTheNodeCalledFinalIsFollowed) {
  node->finality_lag = 0;
  node->max_range = 5;
  node->mine(60, 1);
  Consumer consumer(node, "fetch_parallelism: 1");
  bool forked = false;
  node->on_request = [&](const http::Request& request) {
    const std::size_t at = request.body.find(R"("fromBlock":")");
    const bool is_far = at != std::string::npos && request.body.contains("ByNumber") &&
                        std::stoi(request.body.substr(at + 13), {}, 16) > 30;
    if (is_far && !std::exchange(forked, true)) {
      node->drop_blocks(40);
      node->mine(40, 2);
    }
    return std::nullopt;
  };
  must(consumer.read_through(60));
  EXPECT_TRUE(forked);
  EXPECT_EQ(consumer.rows(), node->rows(0, 60));
}

TEST_F(Following, FinalityDepthOutranksTheTag) {
  node->mine(400, 1);
  for (const int depth : {0, 5, 300}) {
    Consumer consumer(node, fmt::format("finality_depth: {}", depth));
    must(consumer.read_through(400));
    EXPECT_EQ(consumer.cursor->final_through.unit, 400 - depth);
  }
}

TEST_F(Following, AReplacedChainOrAForkBelowFinalityStops) {
  for (const int depth : {49, 200}) {
    node = std::make_shared<FakeNode>();
    node->keeps_orphans = false;
    node->mine(200, 1);
    Consumer consumer(node, "");
    must(consumer.read_through(200));
    node->drop_blocks(depth);
    node->mine(300, 1);
    consumer.restart_process();
    EXPECT_THAT(consumer.read_through(300).error().describe(),
                AllOf(HasSubstr("block 152 was final"), HasSubstr("--clear-state")));
    EXPECT_TRUE(consumer.rewinds.empty());
  }
}

TEST_F(Following, ADevelopmentChainThatGoesBackIsUndoneAboveFinalityAndStopsBelow) {
  node->chain_id = 31337;
  node->keeps_orphans = false;
  node->mine(100, 1);
  Consumer consumer(node, "");
  must(consumer.read_through(100));
  node->drop_blocks(3);
  consumer.restart_process();
  must(consumer.read_through(97));
  EXPECT_EQ(consumer.rows(), node->rows(0, 97));

  node->drop_blocks(98);
  node->mine(3, 1);
  consumer.restart_process();
  EXPECT_THAT(consumer.read_through(20).error().describe(),
              AllOf(HasSubstr("at block 2"), HasSubstr("block 97"), HasSubstr("--clear-state")));
}

TEST_F(Following, LatestStartsAfterTheNewestConfirmedBlock) {
  node->mine(50, 1);
  Consumer consumer(node, "start_at: latest\nconfirmations: 5");
  const auto bounds = must(consumer.source().locate({}, {}));
  EXPECT_EQ(bounds.last_unit, 45);
  EXPECT_EQ(bounds.start, (Cursor{Position::end_of(45), Position::end_of(2), node->block(45).hash,
                                  bounds.start.identity}));
  EXPECT_TRUE(bounds.starts_now);
}

TEST_F(Following, PermanentFaultsNameTheirRemedyButNeverTheKey) {
  node->mine(50, 1);
  const std::map<std::string, std::string> remedies{{"response too large", "logs of block 1"},
                                                    {"pruned history", "archive node"},
                                                    {"method not found", "offers this method"},
                                                    {"invalid api key", "check the API key"}};
  for (const auto& [message, remedy] : remedies) {
    const std::string error = FakeNode::error(message + " for S3CRETKEY");
    node->on_call = [&](const FakeCall& call) -> std::optional<std::string> {
      if (call.method != "eth_getLogs" && !call.method.contains("Receipt")) return std::nullopt;
      return error;
    };
    EXPECT_THAT(Consumer(node, "").read_through(50).error().describe(),
                AllOf(HasSubstr(remedy), HasSubstr("https://node.test"), Not(HasSubstr("S3CRET"))));
  }
  node->on_request = [](const http::Request&) { return http::Response{.status = 403}; };
  EXPECT_THAT(Consumer(node, "").read_through(50).error().hint, HasSubstr("API key"));
}

}  // namespace
}  // namespace penstock::test
