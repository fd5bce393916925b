#include <map>
#include <set>

#include <gmock/gmock.h>

#include "devnet/client.h"

namespace penstock::devnet {
namespace {

std::string repeated(char digit) { return "0x" + std::string(40, digit); }

std::vector<Element> logs_of(Client& client, char digit, std::int64_t first, std::int64_t last) {
  return client.logs(fmt::format(R"("fromBlock":"{:#x}","toBlock":"{:#x}","address":"{}")", first,
                                 last, repeated(digit)));
}

TEST(Traffic, FollowsTheUsualLogsAndChangesTheHash) {
  Client plain(Simulation{.blocks = 1});
  Client busy(Simulation{.blocks = 1, .traffic = {.transfers = 3}});
  const auto usual = plain.logs("");
  const auto all = busy.logs("");
  ASSERT_EQ(all.size(), usual.size() + 3);
  for (std::size_t i = 0; i < usual.size(); ++i) {
    EXPECT_EQ(text(all[i]["data"]), text(usual[i]["data"]));
  }
  EXPECT_EQ(text(all.back()["address"]), repeated('1'));
  EXPECT_EQ(text(busy.block(1)["logsBloom"]), bloom_of(all));
  EXPECT_NE(busy.hash(1), plain.hash(1));
}

TEST(Traffic, MeetsAFractionalRateWithEverNewWallets) {
  Client client(
      Simulation{.blocks = 20'000, .transfers_per_block = 0, .traffic = {.transfers = 0.1}});
  const auto logs = logs_of(client, '1', 0, 20'000);
  std::set<std::string> senders;
  for (const Element log : logs) senders.insert(text(log["topics"].at(1)));
  EXPECT_NEAR(logs.size(), 2'000, 150);
  EXPECT_NEAR(senders.size(), 750, 100);
}

TEST(Traffic, MakesItsTokensAnswerCalls) {
  const auto allowance = [](const Rates& rates) {
    Client client(Simulation{.blocks = 1, .traffic = rates});
    return text(client.call("eth_call",
                            fmt::format(R"({{"to":"{}","data":"0xdd62ed3e"}})", repeated('8'))));
  };
  EXPECT_EQ(allowance({.approvals = 1}).size(), 66);
  EXPECT_EQ(allowance({}), "0x");
}

TEST(Traffic, PausesSwaps) {
  Client client(Simulation{.blocks = 1'200, .transfers_per_block = 0, .traffic = {.swaps = 1}});
  EXPECT_EQ(logs_of(client, '9', 599, 1'200).size(), 2);
}

TEST(Traffic, SetsUpSafesBeforeTheirCreationAndUsesThemInTheirOwnLayout) {
  constexpr std::string_view kProxyCreation = "0x4f51faf6";
  constexpr std::string_view kSafeSetup = "0x141df868";
  constexpr std::string_view kExecutionSuccess = "0x442e715f";
  Client client(Simulation{.blocks = 1'000, .transfers_per_block = 0, .traffic = {.safes = 2.5}});
  std::map<std::string, std::size_t> topics_by_safe;
  std::set<std::string> set_up;
  std::set<std::size_t> layouts_used;
  std::set<std::string> foreign;
  for (const Element log : client.logs(R"("fromBlock":"earliest")")) {
    const auto topics = items(log["topics"]);
    const std::string address = text(log["address"]);
    if (text(topics[0]).starts_with(kProxyCreation)) {
      EXPECT_EQ(topics.size(), address < repeated('c') ? 1 : 2);
      const std::string word = text(topics.size() == 2 ? topics[1] : Element(log["data"]));
      topics_by_safe["0x" + word.substr(26, 40)] = topics.size();
    } else if (text(topics[0]).starts_with(kSafeSetup)) {
      EXPECT_FALSE(topics_by_safe.contains(address));
      set_up.insert(address);
    } else if (!topics_by_safe.contains(address)) {
      foreign.insert(address);
    } else if (text(topics[0]).starts_with(kExecutionSuccess)) {
      EXPECT_EQ(topics.size(), topics_by_safe[address]);
      layouts_used.insert(topics.size());
    }
  }
  EXPECT_EQ(topics_by_safe.size(), 2'500);
  EXPECT_EQ(layouts_used.size(), 2);
  EXPECT_FALSE(set_up.empty());
  EXPECT_GT(foreign.size(), 300);
  for (const std::string& safe : set_up) EXPECT_TRUE(topics_by_safe.contains(safe));
  for (const std::string& safe : foreign) EXPECT_FALSE(topics_by_safe.contains(safe));
}

}  // namespace
}  // namespace penstock::devnet
