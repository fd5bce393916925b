#include <random>

#include <gmock/gmock.h>

#include "sources/following.h"
#include "support/check.h"

namespace penstock::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::string_view kBlocks = "dataset_name: ethereum.raw_blocks\n";
constexpr std::string_view kTransactions = "dataset_name: ethereum.raw_transactions\n";

std::vector<std::string> ids_in(const Consumer& consumer) {
  std::vector<std::string> ids;
  for (const auto& row : consumer.rows()) ids.push_back(row.substr(0, row.find('@')));
  return ids;
}

std::vector<std::string> ids_on(const FakeNode& node, std::string_view dataset, std::int64_t last) {
  std::vector<std::string> ids;
  for (std::int64_t number = 0; number <= last; ++number) {
    if (node.skipped.contains(number)) continue;
    const auto block = node.block(number);
    if (dataset == kBlocks) ids.push_back("block_" + block.hash);
    for (int i = 0; dataset == kTransactions && 2 * i < block.logs; ++i) {
      ids.push_back(fmt::format("transaction_0x{:08x}{}", i, block.hash.substr(10)));
    }
  }
  return ids;
}

TEST(BlockDataset, EndsWithExactlyTheCanonicalRowsWhateverHappens) {
  std::size_t rewinds = 0;
  const auto property = [&] {
    const auto seed = *rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<unsigned>()));
    std::mt19937 random(seed);
    const auto node = std::make_shared<FakeNode>();
    const Storm storm(*node, seed + 1);
    node->has_block_receipts = random() % 3 > 0;
    const auto dataset = random() % 3 == 0 ? kBlocks : kTransactions;
    Consumer consumer(node, fmt::format("{}finality_depth: {}", dataset, node->finality_lag));
    follow_through(storm, *node, consumer, random);
    RC_ASSERT(ids_in(consumer) == ids_on(*node, dataset, node->head));
    rewinds += consumer.rewinds.size();
  };
  for_all(property, 60);
  EXPECT_GT(rewinds, 20);
}

class WholeBlocks : public testing::Test {
 protected:
  // Returns the passing faults met on the way.
  std::vector<std::string> expect_all_rows(std::string_view dataset) {
    Consumer consumer(node, std::string(dataset));
    must(consumer.read_through(node->head));
    EXPECT_EQ(ids_in(consumer), ids_on(*node, dataset, node->head));
    return consumer.passing_faults;
  }

  // Answers the first `times` calls of `method` for a block with `answer`.
  void spoil(const std::string& method, std::int64_t block, int times, const std::string& answer) {
    node->on_call = [=](const FakeCall& call) mutable -> std::optional<std::string> {
      const bool is_it =
          call.method == method && call.text.contains(fmt::format(R"("{:#x}")", block));
      return is_it && times-- > 0 ? std::optional(answer) : std::nullopt;
    };
  }

  std::shared_ptr<FakeNode> node = std::make_shared<FakeNode>();
};

TEST_F(WholeBlocks, EachBlockAndItsReceiptsAreAskedForOnceInFewRequests) {
  node->mine(2000, 2);
  EXPECT_THAT(expect_all_rows(kTransactions), IsEmpty());
  EXPECT_LT(node->calls["eth_getBlockByNumber"], 2020);
  EXPECT_EQ(node->calls["eth_getBlockReceipts"], 2000);
  EXPECT_LT(node->requests, 70);
}

TEST_F(WholeBlocks, EmptyBlocksCostNoCallForReceipts) {
  node->mine(500, 0);
  node->mine(1, 4);
  node->mine(500, 0);
  expect_all_rows(kTransactions);
  EXPECT_EQ(node->calls["eth_getBlockReceipts"], 1);
}

TEST_F(WholeBlocks, RequestsShrinkToWhatTheNodeAccepts) {
  node->mine(200, 2);
  for (const std::size_t most_calls : {7, 1}) {
    node->on_request = [=](const http::Request& request) -> std::optional<http::Outcome> {
      const auto calls = static_cast<std::size_t>(std::ranges::count(request.body, '{'));
      if (calls <= most_calls || request.body.contains("latest")) return std::nullopt;
      return std::unexpected(http::Failure{http::Failure::Kind::kTooLarge, "too large"});
    };
    EXPECT_THAT(expect_all_rows(kTransactions), IsEmpty());
  }
}

TEST_F(WholeBlocks, NullAndEmptyAnswersMeanNotYet) {
  node->mine(100, 2);
  spoil("eth_getBlockByNumber", 30, 3, R"("result":null)");
  expect_all_rows(kBlocks);
  spoil("eth_getBlockReceipts", 30, 3, R"("result":null)");
  expect_all_rows(kTransactions);
  spoil("eth_getBlockReceipts", 30, 3, R"("result":[])");
  expect_all_rows(kTransactions);
}

TEST_F(WholeBlocks, AFinalBlockThatIsNotItsParentsChildIsNotTrusted) {
  node->mine(100, 0);
  // Wherever in a request it falls.
  for (std::int64_t block = 1; block < 12; ++block) {
    spoil("eth_getBlockByNumber", block, 1,
          fmt::format(R"("result":{{"number":"{0:#x}","hash":"0x{1:064x}","timestamp":"0x1",)"
                      R"("parentHash":"0x{1:064x}","transactions":[]}})",
                      block, 0xbad));
    expect_all_rows(kBlocks);
  }
}

TEST_F(WholeBlocks, TheSameTransactionsReceiptFromAnotherForkIsNotUsed) {
  node->mine(100, 1);
  const std::string id = ids_on(*node, kTransactions, 30).back();
  spoil("eth_getBlockReceipts", 30, 40,
        fmt::format(R"("result":[{{"transactionHash":"{}","blockHash":"0x{:064x}","logs":[]}}])",
                    id.substr(id.find("0x")), 0xbad));
  EXPECT_THAT(expect_all_rows(kTransactions), Contains(HasSubstr("30")));
}

TEST_F(WholeBlocks, ReceiptsMayOutnumberTransactions) {
  node->mine(50, 3);
  node->on_logs = [](const FakeNode::Block& block, std::vector<FakeNode::Log>& logs) {
    logs.back().transaction_hash = "0xffffffff" + block.hash.substr(10);
  };
  EXPECT_THAT(expect_all_rows(kTransactions), IsEmpty());
}

TEST_F(WholeBlocks, AMalformedBlockIsNamedAndAskedForAgain) {
  node->mine(100, 1);
  spoil("eth_getBlockByNumber", 30, 12, R"("result":{"number":"0x1e"})");
  EXPECT_THAT(expect_all_rows(kTransactions),
              Contains(HasSubstr("block 30: the block is malformed: 'hash'")));
}

TEST_F(WholeBlocks, SkippedHeightsHaveNoRow) {
  node->mine(100, 2);
  node->skipped = {1, 30, 31, 32, 70, 99};
  expect_all_rows(kBlocks);
  expect_all_rows(kTransactions);
}

TEST_F(WholeBlocks, SilentlyPrunedReceiptsOrBodiesStopWithTheRemedy) {
  node->mine(500, 2);
  node->pruned_below = 300;
  for (const auto& [dataset, prunes_bodies] :
       {std::pair(kTransactions, false), std::pair(kTransactions, true),
        std::pair(kBlocks, true)}) {
    node->prunes_bodies = prunes_bodies;
    Consumer consumer(node, std::string(dataset));
    EXPECT_THAT(consumer.read_through(500).error().describe(), HasSubstr("is pruned"));
    EXPECT_LT(consumer.cursor->through.unit, 1);
  }
}

TEST_F(WholeBlocks, PrunedReceiptsStopWithTheRemedy) {
  node->mine(100, 1);
  spoil("eth_getBlockReceipts", 30, 1000, FakeNode::error("pruned history unavailable"));
  Consumer consumer(node, std::string(kTransactions));
  const auto read = consumer.read_through(100);
  ASSERT_FALSE(read);
  EXPECT_THAT(read.error().describe(), HasSubstr("archive node"));
  EXPECT_EQ(ids_in(consumer), ids_on(*node, kTransactions, 29));
}

}  // namespace
}  // namespace penstock::test
