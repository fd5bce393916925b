#include <map>
#include <set>

#include <gmock/gmock.h>

#include "devnet/client.h"

namespace penstock::devnet {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr std::string_view kTransfer =
    "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";
constexpr std::string_view kPoolCreated =
    "0x783cca1c0412dd0d695e784568c96da2e9c22ff989357a2e8b1d9b2b4e6b7118";
constexpr std::string_view kSwap =
    "0xc42079f94a6350d7e6235f29174924f928cc2ac818eb64fed8004e115fbcca67";
constexpr std::string_view kEverything = R"("fromBlock":"earliest")";

std::string topic(Element log, std::size_t index) { return text(log["topics"].at(index)); }

TEST(SimulatedChain, DependsOnTheSeedAndNotOnWhenBlocksWereMined) {
  Client at_once(Simulation{.blocks = 5});
  Client stepwise(Simulation{.blocks = 2});
  Client other(Simulation{.seed = 2, .blocks = 5});
  EXPECT_EQ(number(stepwise.call("devnet_mine", "3")), 5);

  EXPECT_EQ(as_texts(at_once.logs(kEverything)), as_texts(stepwise.logs(kEverything)));
  EXPECT_NE(at_once.hash(5), other.hash(5));
  EXPECT_TRUE(at_once.block(other.hash(5)).is_null());
  at_once.expect_linked(0, 5);
}

TEST(SimulatedChain, HasExactlyTheRequestedTransfersInEachBlock) {
  for (const std::int64_t wanted : {1, 2, 37}) {
    Client client(Simulation{.blocks = 30, .transfers_per_block = wanted});
    std::map<std::int64_t, std::int64_t> counts;
    for (const Element log : client.logs(kEverything)) {
      const bool is_erc20 = topic(log, 0) == kTransfer && items(log["topics"]).size() == 3;
      if (is_erc20) ++counts[number(log["blockNumber"])];
    }
    EXPECT_EQ(counts.size(), 30);
    EXPECT_THAT(counts, testing::Each(testing::Pair(testing::_, wanted)));
  }
}

TEST(SimulatedChain, SwapsUseEveryFactoryPoolOnlyAfterItsCreationAndAlsoForeignPools) {
  Client client(Simulation{.blocks = 45});
  std::set<std::string> created;
  std::set<std::string> traded;
  std::set<std::string> foreign;
  for (const Element log : client.logs(kEverything)) {
    const std::string address = text(log["address"]);
    if (topic(log, 0) == kPoolCreated) {
      EXPECT_EQ(address, "0x33128a8fc17869897dce68ed026d694621f6fdfd");
      created.insert("0x" + text(log["data"]).substr(90));
    } else if (topic(log, 0) == kSwap) {
      (created.contains(address) ? traded : foreign).insert(address);
    }
  }
  EXPECT_EQ(created.size(), 5);
  EXPECT_EQ(traded, created);
  EXPECT_FALSE(foreign.empty());
  for (const std::string& pool : foreign) EXPECT_FALSE(created.contains(pool));
}

TEST(SimulatedChain, ReceiptsAgreeWithTheBlockAndItsLogs) {
  Client client(Simulation{.blocks = 3});
  const auto transactions =
      items(client.call("eth_getBlockByNumber", R"("0x3",true)")["transactions"]);
  const auto receipts = items(client.call("eth_getBlockReceipts", R"("0x3")"));
  ASSERT_EQ(receipts.size(), transactions.size());
  std::vector<Element> logs;
  for (std::size_t i = 0; i < receipts.size(); ++i) {
    EXPECT_EQ(text(receipts[i]["transactionHash"]), text(transactions[i]["hash"]));
    for (const Element log : items(receipts[i]["logs"])) {
      EXPECT_EQ(number(log["transactionIndex"]), i);
      EXPECT_EQ(number(log["logIndex"]), logs.size());
      EXPECT_EQ(number(log["blockTimestamp"]), number(client.block(3)["timestamp"]));
      logs.push_back(log);
    }
  }
  EXPECT_EQ(as_texts(logs), as_texts(client.logs("")));
}

TEST(SimulatedChain, CanLeaveTimestampsOutOfLogs) {
  Client client(Simulation{.blocks = 1, .log_timestamps = false});
  EXPECT_THAT(simdjson::minify(client.logs("").at(0)), Not(HasSubstr("blockTimestamp")));
}

TEST(SimulatedChain, SpacesTimestampsAsAsked) {
  Client client(Simulation{.blocks = 3, .seconds_per_block = 12});
  EXPECT_EQ(number(client.block(3)["timestamp"]) - number(client.block(1)["timestamp"]), 24);
  EXPECT_NE(client.hash(3), Client(Simulation{.blocks = 3}).hash(3));
}

TEST(SimulatedChain, NestedReorgsKeepTheChainLinkedAndOrphansReadable) {
  Client client(Simulation{.blocks = 10, .transfers_per_block = 2});
  for (const std::int64_t depth : {3, 1, 6, 6, 2}) {
    const std::int64_t head = number(client.call("devnet_mine"));
    const std::string survivor = client.hash(head - depth);
    const std::string orphan = client.hash(head);
    const auto orphan_logs = as_texts(client.logs(""));

    EXPECT_EQ(number(client.call("devnet_reorg", std::to_string(depth))), head);

    client.expect_linked(0, head);
    EXPECT_EQ(client.hash(head - depth), survivor);
    EXPECT_EQ(as_texts(client.logs(fmt::format(R"("blockHash":"{}")", orphan))), orphan_logs);
    std::string ancestor = orphan;
    for (std::int64_t height = head; height > head - depth; --height) {
      EXPECT_NE(client.hash(height), ancestor);
      ancestor = text(client.block(ancestor)["parentHash"]);
    }
    EXPECT_EQ(ancestor, survivor);
  }
  EXPECT_THAT(client.error("devnet_reorg", "16"), HasSubstr("the head is block 15"));
}

TEST(SimulatedChain, ReorgsOnScheduleReplaceBlocksThatWereVisible) {
  Client client(Simulation{.blocks = 9, .reorg_every = 5, .reorg_depth = 2});
  const std::string eighth = client.hash(8);
  const std::string ninth = client.hash(9);
  client.call("devnet_mine");
  EXPECT_EQ(client.hash(9), ninth);
  client.call("devnet_mine");
  EXPECT_NE(client.hash(9), ninth);
  EXPECT_EQ(client.hash(8), eighth);
  client.expect_linked(0, 11);
}

TEST(SimulatedChain, GivesTheReceiptOfEachCanonicalTransaction) {
  Client client(Simulation{.blocks = 3, .transfers_per_block = 4});
  const auto single = [&](Element hash) {
    return client.call("eth_getTransactionReceipt", simdjson::minify(hash));
  };
  const auto orphans = items(client.block(3)["transactions"]);
  client.call("devnet_reorg", "1");
  for (const char* block : {R"("0x2")", R"("0x3")"}) {
    for (const Element receipt : items(client.call("eth_getBlockReceipts", block))) {
      EXPECT_EQ(simdjson::minify(single(receipt["transactionHash"])), simdjson::minify(receipt));
    }
  }
  EXPECT_TRUE(single(orphans.at(0)).is_null());
  EXPECT_TRUE(single(client.block(2)["hash"]).is_null());
}

TEST(SimulatedChain, ARevertForgetsBlocksAndMiningMakesOthers) {
  Client client(Simulation{.blocks = 10, .transfers_per_block = 2});
  client.call("devnet_reorg", "2");
  const std::string survivor = client.hash(7);
  const std::string removed = client.hash(8);

  EXPECT_EQ(number(client.call("devnet_revert", "3")), 7);
  EXPECT_TRUE(client.block(8).is_null());
  EXPECT_EQ(number(client.call("devnet_mine", "4")), 11);

  EXPECT_EQ(client.hash(7), survivor);
  EXPECT_NE(client.hash(8), removed);
  EXPECT_TRUE(client.block(removed).is_null());
  client.expect_linked(0, 11);
  EXPECT_THAT(client.error("devnet_revert", "12"), HasSubstr("the head is block 11"));
  EXPECT_EQ(number(client.call("devnet_revert", "11")), 0);
}

TEST(Rpc, ResolvesTags) {
  Client client(Simulation{.blocks = 20}, {.chain_id = 137, .finality_depth = 8});
  const auto height = [&](std::string_view tag) {
    return number(client.call("eth_getBlockByNumber", fmt::format(R"("{}",false)", tag))["number"]);
  };
  EXPECT_EQ(number(client.call("eth_chainId")), 137);
  EXPECT_EQ(height("earliest"), 0);
  EXPECT_EQ(height("finalized"), 12);
  EXPECT_EQ(height("latest"), 20);
  EXPECT_TRUE(client.block(21).is_null());
}

TEST(Rpc, FiltersLogsByAddressAndTopic) {
  Client client(Simulation{.blocks = 20});
  const auto all = client.logs(kEverything);
  const auto expect_selects = [&](const std::string& members, auto wanted) {
    std::vector<Element> expected;
    std::ranges::copy_if(all, std::back_inserter(expected), wanted);
    EXPECT_FALSE(expected.empty()) << members;
    EXPECT_EQ(as_texts(client.logs(fmt::format("{},{}", kEverything, members))),
              as_texts(expected));
  };
  const std::string address = text(all[1]["address"]);
  const std::string recipient = topic(all[1], 2);

  expect_selects(fmt::format(R"("address":"{}")", address),
                 [&](Element log) { return text(log["address"]) == address; });
  expect_selects(
      fmt::format(R"("address":[],"topics":[["{}","{}"]])", kSwap, kPoolCreated),
      [&](Element log) { return topic(log, 0) == kSwap || topic(log, 0) == kPoolCreated; });
  expect_selects(fmt::format(R"("topics":[null,[],"{}"])", recipient),
                 [&](Element log) { return topic(log, 2) == recipient; });
  expect_selects(fmt::format(R"("topics":["{}",null,null,null])", kTransfer), [&](Element log) {
    return topic(log, 0) == kTransfer && items(log["topics"]).size() == 4;
  });
}

TEST(Rpc, RefusesOneLogMoreThanItsLimit) {
  const Simulation simulation{.blocks = 3};
  const std::int64_t count = std::ssize(Client(simulation).logs(kEverything));
  EXPECT_EQ(std::ssize(Client(simulation, {.max_logs = count}).logs(kEverything)), count);
  EXPECT_EQ(
      Client(simulation, {.max_logs = count - 1}).error("eth_getLogs", R"({"fromBlock":"0x0"})"),
      fmt::format("-32005: query returned more than {} results", count - 1));
}

TEST(Rpc, CountsLogQueries) {
  Client client(Simulation{.blocks = 3});
  client.block(1);
  EXPECT_EQ(number(client.call("devnet_logQueries")), 0);
  client.logs("");
  client.logs(kEverything);
  EXPECT_EQ(number(client.call("devnet_logQueries")), 2);
}

TEST(Rpc, RefusesBadParameters) {
  Client client(Simulation{.blocks = 3});
  for (const char* filter :
       {"", "7", R"({"toBlock":"0x4"})", R"({"toBlock":"0x1"})", R"({"fromBlock":1})",
        R"({"address":"0x12"})", R"({"topics":[[1]]})", R"({"topics":[[],[],[],[],[]]})"}) {
    EXPECT_THAT(client.error("eth_getLogs", filter), StartsWith("-32602")) << filter;
  }
  EXPECT_THAT(client.error("eth_getBlockByNumber", R"("0x1")"), StartsWith("-32602"));
  EXPECT_THAT(client.error("devnet_mine", "-1"), StartsWith("-32602"));
  EXPECT_THAT(client.error("eth_getCode", ""), StartsWith("-32601"));
  EXPECT_EQ(client.error("eth_getLogs", fmt::format(R"({{"blockHash":"{}"}})", kSwap)),
            "-32000: unknown block");
}

TEST(Rpc, AnswersBatchesInOrderAndNotificationsNotAtAll) {
  Client client(Simulation{.blocks = 3});
  EXPECT_EQ(client.send(R"([{"method":"devnet_mine"},{"id":"a","method":"eth_blockNumber"},
                            {"method":"devnet_mine"},{"id":2,"method":"eth_blockNumber"}])"),
            R"([{"jsonrpc":"2.0","id":"a","result":"0x4"},)"
            R"({"jsonrpc":"2.0","id":2,"result":"0x5"}])");
  EXPECT_EQ(client.send(R"([{"method":"eth_chainId"}])"), "");
  EXPECT_THAT(client.send("[]"), HasSubstr("-32600"));
  EXPECT_THAT(client.send("[1]"), HasSubstr("-32600"));
  EXPECT_THAT(client.send("{"), HasSubstr("-32700"));
}

}  // namespace
}  // namespace penstock::devnet
