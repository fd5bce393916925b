#include "devnet/recorded_chain.h"

#include <filesystem>
#include <fstream>

#include <gmock/gmock.h>
#include <unistd.h>

#include "devnet/client.h"

namespace penstock::devnet {
namespace {

using test::must;
using testing::HasSubstr;

class Recorded : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  void record(Client& source, std::int64_t height) const {
    const std::string quantity = fmt::format(R"("{:#x}")", height);
    std::ofstream(folder / fmt::format("{}.json", height))
        << R"({"block":)" << source.call("eth_getBlockByNumber", quantity + ",true")
        << R"(,"receipts":)" << source.call("eth_getBlockReceipts", quantity) << "}";
  }

  std::string load_error() const {
    const auto chain = load_recorded_chain(folder);
    return chain ? "none" : chain.error().describe();
  }

  std::filesystem::path folder =
      std::filesystem::temp_directory_path() / fmt::format("penstock-recorded-{}", getpid());
  Client original{Simulation{.transfers_per_block = 3}};
};

TEST_F(Recorded, ServesBlocksUnderTheirNumbersAndLinksThemThroughGaps) {
  for (const std::int64_t height : {4, 5, 7, 12}) record(original, height);
  Client client(must(load_recorded_chain(folder)));

  EXPECT_EQ(number(client.call("eth_blockNumber")), 12);
  EXPECT_EQ(simdjson::minify(client.block(7)), simdjson::minify(original.block(7)));
  EXPECT_TRUE(items(client.block(6)["transactions"]).empty());
  const std::string just_seven = R"({"fromBlock":"0x7","toBlock":"0x7"})";
  EXPECT_EQ(simdjson::minify(client.call("eth_getLogs", R"({"fromBlock":"0x6","toBlock":"0xb"})")),
            simdjson::minify(original.call("eth_getLogs", just_seven)));
  client.call("devnet_mine", "2");
  client.expect_linked(0, 14);
  EXPECT_THAT(client.error("devnet_reorg", "1"), HasSubstr("no other fork"));
}

TEST_F(Recorded, GivesSingleReceiptsAndHasOnlyTheHabitsThatLeaveItsJsonAlone) {
  record(original, 4);
  Client client(must(load_recorded_chain(folder)));
  const auto receipts = items(original.call("eth_getBlockReceipts", R"("0x4")"));
  EXPECT_EQ(as_texts(items(client.call("eth_getBlockReceipts", R"("0x4")"))), as_texts(receipts));
  const std::string hash = simdjson::minify(receipts.at(1)["transactionHash"]);
  EXPECT_EQ(simdjson::minify(client.call("eth_getTransactionReceipt", hash)),
            simdjson::minify(receipts[1]));

  client.call("devnet_habits", R"("cut-logs=2")");
  EXPECT_EQ(client.logs("").size(), 2);
  EXPECT_THAT(client.error("devnet_habits", R"("xdc-addresses")"), HasSubstr("simulated chain"));
  EXPECT_THAT(client.error("devnet_revert", "1"), HasSubstr("no other fork"));
}

TEST_F(Recorded, RefusesNeighboursThatDoNotLink) {
  Client other(Simulation{.seed = 2});
  record(original, 4);
  record(other, 5);
  EXPECT_THAT(load_error(), HasSubstr("block 4 is not the parent of block 5"));
}

TEST_F(Recorded, NamesTheFileThatItCannotUse) {
  EXPECT_THAT(load_error(), HasSubstr("holds no recorded blocks"));
  record(original, 4);
  std::filesystem::rename(folder / "4.json", folder / "9.json");
  EXPECT_THAT(load_error(), HasSubstr("9.json: it holds block 4"));
  std::ofstream(folder / "9.json") << R"({"block":[]})";
  EXPECT_THAT(load_error(), HasSubstr("9.json: block.number must be"));
  std::filesystem::remove_all(folder);
  EXPECT_THAT(load_error(), HasSubstr("cannot read"));
}

TEST(LogsBloom, EqualsThatOfAMainnetBlock) {
  const auto folder = test::shared_path("data/chain/base");
  if (!folder) GTEST_SKIP() << "needs ../shared";
  Client client(must(load_recorded_chain(*folder)));
  EXPECT_EQ(bloom_of(client.logs("")), text(client.block(2'000'000)["logsBloom"]));
}

TEST(LogsBloom, CoversTheLogsOfASimulatedBlock) {
  Client client(Simulation{.blocks = 11});
  EXPECT_EQ(bloom_of(client.logs("")), text(client.block(11)["logsBloom"]));
}

}  // namespace
}  // namespace penstock::devnet
