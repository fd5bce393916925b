#include "devnet/habits.h"

#include <bit>
#include <map>
#include <set>
#include <thread>

#include <gmock/gmock.h>

#include "devnet/client.h"

namespace penstock::devnet {
namespace {

using namespace std::chrono_literals;
using test::must;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

constexpr std::string_view kTransfers =
    R"("topics":["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"])";
constexpr std::string_view kChainId = R"({"id":1,"method":"eth_chainId"})";

Client node_with(const std::vector<std::string>& texts) {
  const Habits habits = must(parse_habits(texts, Occasion::kNewSimulation));
  return Client(Simulation{.blocks = 20, .transfers_per_block = 4, .shape = habits.shape},
                {.finality_depth = 6}, habits);
}

// A node of 20 blocks, and its truthful side.
struct Sides {
  explicit Sides(const std::string& habit) : node(node_with({habit})) {}

  Client node;
  Client truth = node.at_path("/truth");
};

std::string range(std::int64_t first, std::int64_t last) {
  return fmt::format(R"("fromBlock":"{:#x}","toBlock":"{:#x}")", first, last);
}

std::string by_hash(const std::string& hash) { return fmt::format(R"("blockHash":"{}")", hash); }

std::set<std::int64_t> blocks_of(const std::vector<Element>& logs) {
  std::set<std::int64_t> numbers;
  for (const Element log : logs) numbers.insert(number(log["blockNumber"]));
  return numbers;
}

Element receipts(Client& client, std::int64_t height) {
  return client.call("eth_getBlockReceipts", fmt::format(R"("{:#x}")", height));
}

Element receipt(Client& client, Element transaction_hash) {
  return client.call("eth_getTransactionReceipt", simdjson::minify(transaction_hash));
}

std::vector<Element> receipt_logs(Client& client, std::int64_t height) {
  std::vector<Element> logs;
  for (const Element each : items(receipts(client, height))) {
    for (const Element log : items(each["logs"])) logs.push_back(log);
  }
  return logs;
}

Element first_transaction(Client& client, std::int64_t height) {
  return client.block(height)["transactions"].at(0);
}

std::int64_t tagged(Client& client, std::string_view tag) {
  return number(client.call("eth_getBlockByNumber", fmt::format(R"("{}",false)", tag))["number"]);
}

template <class Condition>
bool comes_true(Condition condition) {
  for (int tries = 0; tries < 10'000; ++tries) {
    if (condition()) return true;
    std::this_thread::sleep_for(1ms);
  }
  return false;
}

TEST(Habits, ABadNameOrArgumentIsRefusedWithTheList) {
  for (const std::string bad :
       {"", "cut", "cut-logs", "cut-logs=", "cut-logs=0", "cut-logs=ten", "no-batches=1",
        "log-hole=5", "log-hole=5-4", "log-hole=1-2-3", "lagging-logs=", "lagging-logs=5x0",
        "lagging-logs=5x1x1", "late-logs=soon", "skip-heights=1", "pruned=-1"}) {
    const auto habits = parse_habits(std::vector{bad}, Occasion::kNewSimulation);
    ASSERT_FALSE(habits) << bad;
    EXPECT_THAT(habits.error().hint, HasSubstr("silent-range=N, late-logs=DURATION")) << bad;
  }
}

TEST(Habits, AreReplacedWhileRunningButForThoseThatShapeTheChain) {
  Client node = node_with({"no-get-logs", "null-rounds=7"});
  node.call("devnet_habits", R"("cut-logs=3","no-block-receipts")");
  EXPECT_EQ(node.logs(range(0, 20)).size(), 3);
  EXPECT_THAT(node.error("eth_getBlockByNumber", R"("0x7",false)"), StartsWith("12:"));

  EXPECT_THAT(node.error("devnet_habits", R"("cut-logs=5","full-blooms")"),
              HasSubstr("full-blooms shapes the chain"));
  EXPECT_THAT(node.error("devnet_habits", "5"), HasSubstr("must be a string"));
  EXPECT_EQ(node.logs(range(0, 20)).size(), 3);

  node.call("devnet_habits");
  EXPECT_GT(node.logs(range(0, 20)).size(), 3);
}

TEST(Habits, CutLogsGivesTheFirstOnesAndNoError) {
  auto [node, truth] = Sides("cut-logs=3");
  for (const std::string& query : {range(2, 9), by_hash(truth.hash(5))}) {
    auto expected = as_texts(truth.logs(query));
    ASSERT_GT(expected.size(), 3);
    expected.resize(3);
    EXPECT_EQ(as_texts(node.logs(query)), expected);
  }
  EXPECT_THAT(simdjson::minify(node.reply_to("eth_getLogs", "{}")), Not(HasSubstr("_stream")));
}

TEST(Habits, ACutComesBeforeTheRefusalOfTooManyLogs) {
  Client node(Simulation{.blocks = 20}, {.max_logs = 70}, {.cut_logs = 70});
  EXPECT_EQ(node.logs(range(0, 20)).size(), 70);
}

TEST(Habits, StreamStatusTellsACutListFromAFullOne) {
  const std::size_t count = node_with({}).logs(range(1, 2)).size();
  auto [node, truth] = Sides(fmt::format("stream-status={}", count));
  for (const auto& [last, status] : {std::pair(2, "complete"), std::pair(3, "truncated")}) {
    const Element reply = node.reply_to("eth_getLogs", fmt::format("{{{}}}", range(1, last)));
    EXPECT_EQ(items(reply["result"]).size(), count);
    EXPECT_EQ(text(reply["_streamStatus"]), status);
  }
}

TEST(Habits, ASilentRangeHasNoLogs) {
  auto [node, truth] = Sides("silent-range=3");
  EXPECT_THAT(blocks_of(node.logs(range(4, 6))), ElementsAre(4, 5, 6));
  EXPECT_THAT(node.logs(range(4, 7)), IsEmpty());
  EXPECT_THAT(blocks_of(truth.logs(range(4, 7))), ElementsAre(4, 5, 6, 7));
}

TEST(Habits, LateLogsAreMissingFromMinedAndReplacedBlocks) {
  auto [node, truth] = Sides("late-logs=1h");
  node.call("devnet_mine");
  EXPECT_THAT(node.logs(by_hash(node.hash(21))), IsEmpty());
  EXPECT_THAT(blocks_of(node.logs(range(19, 21))), ElementsAre(19, 20));
  EXPECT_TRUE(receipts(node, 21).is_null());
  EXPECT_TRUE(receipt(node, first_transaction(node, 21)).is_null());
  EXPECT_THAT(blocks_of(truth.logs(range(21, 21))), ElementsAre(21));

  node.call("devnet_reorg", "3");
  EXPECT_THAT(blocks_of(node.logs(range(17, 21))), ElementsAre(17, 18));
}

TEST(Habits, LateLogsComeInTheEnd) {
  Client node = node_with({"late-logs=20ms"});
  node.call("devnet_mine");
  EXPECT_TRUE(comes_true([&] { return !node.logs(range(21, 21)).empty(); }));
  EXPECT_FALSE(receipts(node, 21).is_null());
}

TEST(Habits, AHoleLeavesReceiptsWhole) {
  auto [node, truth] = Sides("log-hole=5-7");
  EXPECT_THAT(blocks_of(node.logs(range(4, 8))), ElementsAre(4, 8));
  EXPECT_THAT(node.logs(by_hash(node.hash(6))), IsEmpty());
  EXPECT_EQ(as_texts(receipt_logs(node, 6)), as_texts(truth.logs(range(6, 6))));
}

TEST(Habits, AFilteredHoleSparesCallsForAllLogs) {
  Client node = node_with({"filtered-hole=5-7"});
  EXPECT_THAT(blocks_of(node.logs(fmt::format("{},{}", range(4, 8), kTransfers))),
              ElementsAre(4, 8));
  const auto all = node.logs(range(6, 6) + R"(,"address":[],"topics":[null])");
  const std::string address = text(all.at(0)["address"]);
  EXPECT_THAT(node.logs(fmt::format(R"({},"address":"{}")", range(6, 6), address)), IsEmpty());
}

TEST(Habits, ALaggingBackendAnswersSoManyCallsThatReachPastIt) {
  auto [node, truth] = Sides("lagging-logs=10");
  EXPECT_THAT(blocks_of(node.logs(range(9, 10))), ElementsAre(9, 10));
  EXPECT_THAT(blocks_of(truth.logs(range(10, 11))), ElementsAre(10, 11));
  EXPECT_THAT(blocks_of(node.logs(range(10, 11))), ElementsAre(10));
  EXPECT_EQ(node.error("eth_getLogs", fmt::format("{{{}}}", by_hash(node.hash(11)))),
            "-32000: unknown block");
  EXPECT_THAT(blocks_of(node.logs(range(10, 11))), ElementsAre(10, 11));

  node.call("devnet_habits", R"("lagging-logs=3x1")");
  EXPECT_THAT(node.logs(range(10, 11)), IsEmpty());
  EXPECT_THAT(blocks_of(node.logs(range(10, 11))), ElementsAre(10, 11));
}

TEST(Habits, AnIgnoredBlockHashMeansTheLatestBlock) {
  auto [node, truth] = Sides("ignore-block-hash");
  EXPECT_THAT(blocks_of(node.logs(by_hash(node.hash(5)))), ElementsAre(20));
  EXPECT_THAT(blocks_of(truth.logs(by_hash(node.hash(5)))), ElementsAre(5));
}

TEST(Habits, PrunedBlocksKeepTheirHeaders) {
  for (const bool keeps_bodies : {true, false}) {
    auto [node, truth] = Sides(keeps_bodies ? "pruned=10" : "pruned-bodies=10");
    EXPECT_THAT(blocks_of(node.logs(range(0, 11))), ElementsAre(10, 11));
    EXPECT_THAT(items(receipts(node, 9)), IsEmpty());
    EXPECT_TRUE(receipt(node, first_transaction(truth, 9)).is_null());
    EXPECT_FALSE(receipt(node, first_transaction(node, 10)).is_null());
    EXPECT_EQ(items(node.block(9)["transactions"]).empty(), !keeps_bodies);
    for (const char* member : {"logsBloom", "gasUsed", "transactionsRoot"}) {
      EXPECT_EQ(text(node.block(9)[member]), text(truth.block(9)[member]));
    }
  }
}

TEST(Habits, SystemLogsAreOnlyInGetLogsOnBothPaths) {
  for (const bool is_listed : {false, true}) {
    auto [node, truth] = Sides(is_listed ? "listed-system-logs" : "system-logs");
    for (Client* client : {&node, &truth}) {
      auto logs = client->logs(range(5, 5));
      const Element system = logs.back();
      const std::string bloom = text(client->block(5)["logsBloom"]);
      EXPECT_NE(bloom, bloom_of(logs));
      logs.pop_back();
      EXPECT_EQ(bloom, bloom_of(logs));
      EXPECT_EQ(as_texts(receipt_logs(*client, 5)), as_texts(logs));

      EXPECT_THAT(kTransfers, HasSubstr(text(system["topics"].at(0))));
      EXPECT_EQ(items(system["topics"]).size(), 3);
      EXPECT_TRUE(receipt(*client, system["transactionHash"]).is_null());
      const Element last_listed = items(client->block(5)["transactions"]).back();
      EXPECT_EQ(text(last_listed) == text(system["transactionHash"]), is_listed);
    }
  }
}

TEST(Habits, BatchesCanBeRefusedInPlainText) {
  auto [node, truth] = Sides("no-batches");
  const std::string batch = fmt::format("[{}]", kChainId);
  EXPECT_EQ(node.post(batch).status, 400);
  EXPECT_THAT(node.post(batch).type, StartsWith("text/plain"));
  EXPECT_EQ(node.post(kChainId).status, 200);
  EXPECT_EQ(truth.post(batch).status, 200);
}

TEST(Habits, MethodsCanBeMissing) {
  auto [without_logs, truth] = Sides("no-get-logs");
  Client without_receipts = node_with({"no-block-receipts"});
  EXPECT_THAT(without_logs.error("eth_getLogs", "{}"), StartsWith("-32601"));
  EXPECT_THAT(without_receipts.error("eth_getBlockReceipts", R"("0x1")"), StartsWith("-32601"));
  EXPECT_EQ(as_texts(receipt_logs(without_logs, 20)), as_texts(truth.logs("")));
  EXPECT_FALSE(receipt(without_receipts, first_transaction(truth, 1)).is_null());
}

TEST(Habits, ARateLimitNamesNoDelayAndEnds) {
  auto [node, truth] = Sides("rate-limit=1h");
  EXPECT_EQ(node.post(kChainId).status, 429);
  EXPECT_TRUE(node.post(kChainId).headers.empty());
  truth.call("devnet_habits", R"("rate-limit=20ms")");
  EXPECT_TRUE(comes_true([&] { return node.post(kChainId).status == 200; }));
}

TEST(Habits, NullStandsForNoLogs) {
  auto [node, truth] = Sides("null-lists");
  EXPECT_TRUE(node.call("eth_getLogs", fmt::format("{{{}}}", range(0, 0))).is_null());
  EXPECT_THAT(truth.logs(range(0, 0)), IsEmpty());
  EXPECT_EQ(as_texts(node.logs(range(0, 1))), as_texts(truth.logs(range(0, 1))));
}

TEST(Habits, NullStandsForNoTopics) {
  auto [node, truth] = Sides("null-topics");
  EXPECT_TRUE(node.logs(range(5, 5)).back()["topics"].is_null());
  EXPECT_TRUE(receipt_logs(node, 5).back()["topics"].is_null());
  EXPECT_THAT(items(truth.logs(range(5, 5)).back()["topics"]), IsEmpty());
  EXPECT_EQ(text(node.block(5)["logsBloom"]), bloom_of(truth.logs(range(5, 5))));
}

TEST(Habits, ATransactionCanBeListedTwice) {
  auto [node, truth] = Sides("repeated-transaction");
  for (const char* params : {R"("0x5",true)", R"("0x5",false)"}) {
    auto expected = as_texts(items(truth.call("eth_getBlockByNumber", params)["transactions"]));
    expected.push_back(expected.at(0));
    EXPECT_EQ(as_texts(items(node.call("eth_getBlockByNumber", params)["transactions"])), expected);
  }
}

TEST(Habits, EveryAddressAndNothingElseCanBeginWithXdc) {
  auto [node, truth] = Sides("xdc-addresses");
  const std::map<std::string, std::string> calls{{"eth_getBlockByNumber", R"("0x5",true)"},
                                                 {"eth_getBlockReceipts", R"("0x5")"},
                                                 {"eth_getLogs", "{}"}};
  for (const auto& [method, params] : calls) {
    std::string expected = simdjson::minify(truth.call(method, params));
    for (std::size_t at = 0; (at = expected.find("\"0x", at)) != std::string::npos; ++at) {
      if (expected.find('"', at + 1) == at + 43) expected.replace(at + 1, 2, "xdc");
    }
    EXPECT_THAT(expected, HasSubstr("xdc"));
    EXPECT_EQ(simdjson::minify(node.call(method, params)), expected);
  }
}

TEST(Habits, LogIndexesCanRestartInEachTransaction) {
  auto [node, truth] = Sides("restart-log-index");
  std::map<std::string, std::int64_t> seen;
  const auto logs = node.logs(range(1, 1));
  for (const Element log : logs) {
    EXPECT_EQ(number(log["logIndex"]), seen[text(log["transactionHash"])]++);
  }
  EXPECT_LT(seen.size(), logs.size());
  EXPECT_EQ(as_texts(receipt_logs(node, 1)), as_texts(logs));
  EXPECT_EQ(number(truth.logs(range(1, 1)).back()["logIndex"]), logs.size() - 1);
}

TEST(Habits, SkippedHeightsHaveNoBlockAndAreNeverTagged) {
  auto [node, truth] = Sides("skip-heights=5");
  EXPECT_EQ(tagged(node, "latest"), 21);
  EXPECT_EQ(tagged(node, "finalized"), 14);
  EXPECT_TRUE(node.block(10).is_null());
  EXPECT_TRUE(truth.block(10).is_null());
  EXPECT_TRUE(receipts(node, 10).is_null());
  EXPECT_THAT(blocks_of(node.logs(range(5, 10))), ElementsAre(6, 7, 8, 9));
  EXPECT_EQ(number(node.call("devnet_mine", "4")), 26);
  EXPECT_EQ(number(node.call("devnet_revert", "1")), 24);
}

TEST(Habits, ParentsPassOverSkippedHeightsOnEveryFork) {
  Client node = node_with({"skip-heights=3"});
  for (const char* depth : {"1", "2", "3", "5", "1", "4"}) {
    for (const char* method : {"devnet_mine", "devnet_reorg", "devnet_revert", "devnet_mine"}) {
      const std::int64_t head = number(node.call(method, depth));
      for (std::int64_t height = 1, parent = 0; height <= head; ++height) {
        if (height % 3 == 0) continue;
        ASSERT_EQ(text(node.block(height)["parentHash"]), node.hash(parent)) << height;
        parent = height;
      }
    }
  }
}

TEST(Habits, ANullRoundIsAnErrorOnlyBelowTheHead) {
  auto [node, truth] = Sides("null-rounds=7");
  EXPECT_EQ(node.error("eth_getBlockByNumber", R"("0xe",false)"),
            "12: requested epoch was a null round");
  EXPECT_THAT(node.error("eth_getBlockReceipts", R"("0xe")"), StartsWith("12:"));
  EXPECT_TRUE(node.block(21).is_null());
  EXPECT_TRUE(truth.block(14).is_null());
}

TEST(Habits, FinalityCanStick) {
  auto [node, truth] = Sides("stuck-finality=3");
  node.call("devnet_mine", "10");
  EXPECT_EQ(tagged(node, "finalized"), 3);
  EXPECT_EQ(tagged(truth, "finalized"), 24);
}

TEST(Habits, DroppedOrphansAreUnknownByHash) {
  auto [node, truth] = Sides("drop-orphans");
  const std::string orphan = node.hash(20);
  node.call("devnet_reorg", "1");
  EXPECT_TRUE(node.block(orphan).is_null());
  EXPECT_TRUE(node.call("eth_getBlockReceipts", fmt::format(R"("{}")", orphan)).is_null());
  EXPECT_EQ(node.error("eth_getLogs", fmt::format("{{{}}}", by_hash(orphan))),
            "-32000: unknown block");
  EXPECT_FALSE(truth.block(orphan).is_null());
  node.expect_linked(18, 20);
}

TEST(Habits, FullBloomsHoldTheTrueBitsAndNearlyAllOthers) {
  auto [node, truth] = Sides("full-blooms");
  for (std::int64_t height = 1; height <= 20; ++height) {
    const std::string shown = text(node.block(height)["logsBloom"]);
    EXPECT_EQ(shown, text(truth.block(height)["logsBloom"]));
    const Bloom full = *parse_bytes<256>(shown);
    const Bloom exact = *parse_bytes<256>(bloom_of(node.logs(range(height, height))));
    int bits = 0;
    for (std::size_t i = 0; i < full.size(); ++i) {
      ASSERT_EQ(full[i] & exact[i], exact[i]);
      bits += std::popcount(full[i]);
    }
    EXPECT_GT(bits, 1'950);
    EXPECT_LT(bits, 2'048);
  }
  EXPECT_EQ(text(node.block(0)["logsBloom"]), bloom_of({}));
}

}  // namespace
}  // namespace penstock::devnet
