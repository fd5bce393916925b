#include <random>
#include <set>

#include <arrow/array.h>
#include <gmock/gmock.h>

#include "evm/chain/follower.h"
#include "sources/fake_node.h"
#include "support/check.h"
#include "support/word.h"

namespace penstock::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using Block = FakeNode::Block;
using Logs = std::vector<FakeNode::Log>;
using Rows = std::vector<std::string>;
using Scripted = std::optional<std::string>;

const std::string kEvent = word(0xe);
const std::string kWallet = word(0xffff'ffff);

enum class Wanted : std::uint8_t { kOneWallet, kOneEvent, kEverything };
enum class Blooms : std::uint8_t { kTrue, kFull };

// A job that follows a node's logs with default settings. Every log is a transfer, and the last one
// of every 47th block is to the wallet.
struct Job {
  explicit Job(Wanted wanted = Wanted::kOneWallet, Blooms blooms = Blooms::kTrue) {
    node->finality_lag = 64;
    node->has_full_blooms = blooms == Blooms::kFull;
    node->on_logs = [this](const Block& block, Logs& logs) {
      for (auto& log : logs) {
        log.topics = {kEvent, word((block.number * 7) + log.log_index), word(block.number % 90)};
      }
      if (block.number % wallet_period == 0) logs.back().topics[2] = kWallet;
      if (also_on_logs) also_on_logs(block, logs);
    };
    if (wanted == Wanted::kOneEvent) table.filters = {{.topics = {{kEvent}}}};
    if (wanted == Wanted::kOneWallet) {
      table.filters = {{.topics = {{kEvent}, {kWallet}}}, {.topics = {{kEvent}, {}, {kWallet}}}};
    }
  }

  // Goes on from where it stopped, and gives up after many passing faults in a row.
  Result<> run() {
    const auto take = [&](evm::ChainEvent event) -> Result<> {
      const auto& segment = std::get<evm::Segment>(event);
      for (std::int64_t i = 0; segment.rows && i < segment.rows->num_rows(); ++i) {
        const auto cell = [&](const char* name) {
          return segment.rows->GetColumnByName(name)->GetScalar(i).ValueOrDie()->ToString();
        };
        rows.push_back(cell("id") + "@" + cell("block_timestamp"));
      }
      cursor = segment.through;
      return {};
    };
    for (int in_a_row = 0;;) {
      const std::int64_t before = cursor.block;
      const evm::FollowPlan plan{
          .table = table, .after = cursor, .last_block = node->head, .ends = true};
      auto done = evm::follow(chain, plan, take, {});
      in_a_row = cursor.block == before ? in_a_row + 1 : 0;
      if (done || done.error().retry == Retry::kNever || in_a_row == 20) return done;
      passing_faults.push_back(done.error().message);
    }
  }

  Rows expected() const {
    return node->rows(0, node->head, [&](const Block&, const FakeNode::Log& log) {
      return table.filters.size() == 1 || std::ranges::contains(log.topics, kWallet);
    });
  }

  void expect_all_rows() {
    must(run());
    EXPECT_EQ(rows, expected());
    EXPECT_THAT(rows, Not(IsEmpty()));
  }

  void omit(std::int64_t first, std::int64_t last) const {
    node->on_indexed_logs = [=](const Block& block, Logs& logs) {
      if (block.number >= first && block.number <= last) logs.clear();
    };
  }

  void refuse(const std::string& method) const {
    node->on_call = [=](const FakeCall& call) -> Scripted {
      if (!call.method.contains(method)) return std::nullopt;
      return R"("error":{"code":-32601,"message":"no such thing"})";
    };
  }

  int calls() const {
    return std::ranges::fold_left(node->calls | std::views::values, 0, std::plus{});
  }

  std::shared_ptr<FakeNode> node = std::make_shared<FakeNode>();
  std::int64_t wallet_period = 47;
  std::function<void(const Block&, Logs&)> also_on_logs;
  evm::LogTable table = evm::raw_logs_table();
  std::shared_ptr<evm::EndpointPool> pool = std::make_shared<evm::EndpointPool>(
      evm::PoolOptions{.endpoints = {{must(http::Url::parse("https://node.test"))}}}, node, Log());
  evm::Chain chain{{.poll_interval = std::chrono::milliseconds(0)}, [this] { return pool; }, Log()};
  evm::ChainCursor cursor;
  Rows rows;
  std::vector<std::string> passing_faults;
};

class Habit : public testing::TestWithParam<std::tuple<Wanted, Blooms>>, public Job {
 protected:
  Habit() : Job(std::get<Wanted>(GetParam()), std::get<Blooms>(GetParam())) {}
};

INSTANTIATE_TEST_SUITE_P(Any, Habit,
                         testing::Combine(testing::Values(Wanted::kOneWallet, Wanted::kOneEvent,
                                                          Wanted::kEverything),
                                          testing::Values(Blooms::kTrue, Blooms::kFull)));

TEST_P(Habit, AnswersCutAtAnyCap) {
  for (const std::size_t cap : {13, 100, 1000}) {
    Job job(std::get<Wanted>(GetParam()), std::get<Blooms>(GetParam()));
    job.wallet_period = 2;
    job.node->mine(400, 10);
    job.node->silent_cap = cap;
    job.expect_all_rows();
  }
}

TEST_P(Habit, ABlockWithMoreLogsThanTheCap) {
  also_on_logs = [](const Block&, Logs& logs) {
    for (auto& log : logs) log.topics[2] = kWallet;
  };
  node->silent_cap = 100;
  for (const int after : {200, 20, 0}) {  // In history, among recent blocks, and at the head.
    node->mine(10, 1);
    node->mine(1, 120);
    if (after > 0) node->mine(after, 1);
    expect_all_rows();
  }
}

TEST_P(Habit, SilenceForAWideRange) {
  wallet_period = 700;
  node->mine(2500, 1);
  node->silent_range = 500;
  expect_all_rows();
  EXPECT_LT(node->calls["eth_getBlockReceipts"], 150);  // It learns the limit instead.
}

TEST_P(Habit, SilenceForAWideRangeBeginsAtAnyMoment) {
  for (int requests = 1; requests < 60; requests += 2) {
    Job job(std::get<Wanted>(GetParam()), std::get<Blooms>(GetParam()));
    job.wallet_period = 700;
    job.node->mine(4000, 1);
    job.node->max_range = 200;
    job.node->on_request = [&](const http::Request&) -> std::optional<http::Outcome> {
      if (job.node->requests >= requests) job.node->silent_range = 50;
      return std::nullopt;
    };
    SCOPED_TRACE(requests);
    job.expect_all_rows();
  }
}

TEST_P(Habit, SilenceForAWideRangeBeginsBetweenTwoReads) {
  wallet_period = 700;
  node->mine(20'000, 1);
  expect_all_rows();
  node->silent_range = 10;
  node->mine(1500, 1);
  expect_all_rows();
}

TEST_P(Habit, ANarrowLimitIsLearntToo) {
  for (const std::int64_t range : {5, 10}) {
    Job job(std::get<Wanted>(GetParam()), std::get<Blooms>(GetParam()));
    job.wallet_period = 5;
    job.node->mine(500, 1);
    job.expect_all_rows();
    job.node->silent_range = range;
    job.node->mine(1500, 1);
    job.expect_all_rows();
    EXPECT_LT(job.node->calls["eth_getBlockReceipts"], 500) << range;
  }
}

TEST_P(Habit, OnlyTheEndOfAnAnswerIsKept) {
  for (const auto& [cap, range] : {std::pair(13, 9000), {90'000, 10}, {90'000, 777}}) {
    Job job(std::get<Wanted>(GetParam()), std::get<Blooms>(GetParam()));
    job.node->mine(3000, 1);
    job.node->keeps_newest = true;
    job.node->silent_cap = cap;
    job.node->silent_range = range;
    job.expect_all_rows();
  }
}

void mine_quietly(Job& job, int period) {
  job.wallet_period = 1;
  while (job.node->head < 2000) {
    job.node->mine(period - 1, 0);
    job.node->mine(1, 1);
  }
}

TEST_P(Habit, SilenceForAWideRangeOfAQuietChain) {
  for (const auto& [period, range] : {std::pair(17, 10), {173, 100}, {700, 500}}) {
    Job job(std::get<Wanted>(GetParam()), std::get<Blooms>(GetParam()));
    mine_quietly(job, period);
    job.node->silent_range = range;
    job.expect_all_rows();
  }
}

TEST_P(Habit, AQuietChainIsPruned) {
  mine_quietly(*this, 17);
  node->pruned_below = 200;
  EXPECT_THAT(run().error().describe(), HasSubstr("pruned"));
  EXPECT_LT(cursor.block, 17);
}

TEST_P(Habit, AnEmptyChainStaysCheap) {
  const int calls_each = 1 + static_cast<int>(table.filters.size());
  node->mine(100'000, 0);
  must(run());
  EXPECT_LE(calls(), (1.25 * calls_each * (6 + 64)) + 50);
}

TEST(Habits, AHoleInANodeThatAnswersOnlyForNamedContracts) {
  Job job(Wanted::kOneEvent, Blooms::kFull);
  const std::string token = "0x" + std::string(40, '7');
  job.wallet_period = 173;
  job.also_on_logs = [&](const Block&, Logs& logs) {
    if (logs.back().topics[2] == kWallet) logs.back().address = token;
  };
  job.table.filters = {{.addresses = {token}}};
  job.node->mine(2000, 2);
  job.omit(900, 1500);
  job.node->on_call = [](const FakeCall& call) -> Scripted {
    if (call.method != "eth_getLogs" || call.text.contains("address")) return std::nullopt;
    return FakeNode::error("Please specify an address in your request");
  };
  must(job.run());
  EXPECT_EQ(job.rows.size(), 2000 / 173);
}

TEST_P(Habit, ANewBlocksReceiptsComeBeforeTheirLogs) {
  wallet_period = 1;
  node->mine(100, 2);
  expect_all_rows();
  node->mine(1, 2);
  int polls = 6;
  std::string transaction;
  node->rows(101, 101, [&](const Block&, const FakeNode::Log& log) {
    transaction = log.transaction_hash;
    return true;
  });
  node->on_call = [&](const FakeCall& call) -> Scripted {
    if (call.text.contains("latest")) --polls;
    if (polls <= 0 || call.method == "eth_getBlockByNumber") return std::nullopt;
    if (call.method == "eth_getLogs") return R"("result":[])";
    return fmt::format(
        R"("result":[{{"logs":[],"logsBloom":"0x{:0512x}","blockHash":"{}","transactionHash":"{}"}}])",
        1, node->block(101).hash, transaction);
  };
  expect_all_rows();
}

TEST_P(Habit, ANewBlocksReceiptsComeOneByOne) {
  wallet_period = 1;
  node->mine(100, 6);
  expect_all_rows();
  node->mine(1, 6);
  int polls = 8;
  node->on_call = [&](const FakeCall& call) -> Scripted {
    if (call.text.contains("latest")) --polls;
    return std::nullopt;
  };
  node->has_receipt = [&](const std::string& hash) {
    return polls <= 0 || hash.starts_with("0x00000000");
  };
  node->on_indexed_logs = [&](const Block&, Logs& logs) {
    if (polls > 0) logs.clear();
  };
  expect_all_rows();
}

TEST_P(Habit, ANodeWithoutBlockReceiptsStaysCheap) {
  const int calls_each = 1 + static_cast<int>(table.filters.size());
  node->has_block_receipts = false;
  node->mine(1000, 102);
  expect_all_rows();
  EXPECT_LE(calls(), (1.25 * calls_each * (12 + 64)) + 50);
  EXPECT_LT(node->calls["eth_getTransactionReceipt"], 10);
}

TEST_P(Habit, AnAnswerIsCutWithinTheLastTransactionOnANodeWithoutBlockReceipts) {
  wallet_period = 1;
  node->has_block_receipts = false;
  node->mine(3, 2);
  expect_all_rows();
  node->mine(1, 14);
  node->silent_cap = 13;
  expect_all_rows();
}

TEST(Habits, ASampleThatIsEmptyOnlyOnceCatchesTheNode) {
  Job job;
  job.wallet_period = 700;
  job.node->mine(1000, 1);
  // The hole closes when the first sample in it is looked into.
  job.omit(550, 900);
  job.node->on_call = [&](const FakeCall& call) -> Scripted {
    const std::size_t at = call.text.find(R"(["0x)");
    if (call.method == "eth_getBlockByNumber" && at != std::string::npos) {
      const int block = std::stoi(call.text.substr(at + 2), {}, 16);
      if (block >= 550 && block <= 900) job.omit(0, 0);
    }
    return std::nullopt;
  };
  job.expect_all_rows();
}

TEST_P(Habit, AHoleInTheIndex) {
  node->mine(1000, 1);
  omit(400, 499);
  expect_all_rows();
}

TEST(Habits, AHoleAmongBusyBlocksIsFoundWhenOthersHaveSpentTheAllowance) {
  Job job;
  job.wallet_period = 1;
  job.node->mine(1000, 1);
  job.omit(400, 499);
  must(job.chain.with_node({}, [](evm::RpcClient& node) -> Result<> {
    node.endpoint().spend({.calls = 1000});
    return {};
  }));
  job.expect_all_rows();
}

TEST_P(Habit, AHoleAtTheStart) {
  wallet_period = 7;
  node->mine(3000, 1);
  omit(0, 9);
  expect_all_rows();
}

TEST_P(Habit, AHoleThatOnlyFilteredCallsHave) {
  node->mine(1000, 1);
  node->on_call = [&](const FakeCall& call) -> Scripted {
    omit(call.text.contains("topics") ? 400 : 500, 499);
    return std::nullopt;
  };
  expect_all_rows();
}

TEST_P(Habit, ABackendThatLagsAnswersTheLogs) {
  node->mine(1000, 1);
  int lies = 2;
  node->on_call = [&](const FakeCall& call) -> Scripted {
    const std::size_t at = call.text.find(R"("toBlock":")");
    const bool is_past =
        at != std::string::npos && std::stoi(call.text.substr(at + 11), {}, 16) > 600;
    node->lag = is_past && --lies >= 0 ? 400 : 0;
    return std::nullopt;
  };
  expect_all_rows();
  EXPECT_LT(lies, 0);
}

TEST_P(Habit, ANewBlockWhoseLogsAndReceiptsAreLate) {
  wallet_period = 1;
  node->mine(100, 6);
  expect_all_rows();
  for (const std::size_t given : {0, 3}) {
    node->mine(1, 6);
    int polls = 8;
    node->on_call = [&](const FakeCall& call) -> Scripted {
      if (call.text.contains("latest")) --polls;
      return polls > 0 && call.method.contains("Receipt") ? Scripted(R"("result":null)")
                                                          : std::nullopt;
    };
    node->on_indexed_logs = [&](const Block&, Logs& logs) {
      if (polls > 0) logs.resize(given);
    };
    expect_all_rows();
  }
}

TEST_P(Habit, APartialAnswerForANewBlockOnANodeWithoutBlockReceipts) {
  wallet_period = 1;
  node->has_block_receipts = false;
  node->mine(100, 6);
  expect_all_rows();
  node->mine(1, 6);
  node->on_indexed_logs = [](const Block&, Logs& logs) { logs.resize(3); };
  expect_all_rows();
}

TEST_P(Habit, BlockHashIsIgnored) {
  wallet_period = 5;
  node->ignores_block_hash = true;
  for (const int logs_at_head : {0, 2}) {
    node->mine(150, 1);
    node->mine(1, logs_at_head);
    expect_all_rows();
  }
}

TEST_P(Habit, BlockHashIsRefused) {
  node->mine(150, 1);
  node->has_block_receipts = false;
  for (const std::string wording : {"invalid argument 0", "unknown block"}) {
    node->on_call = [&](const FakeCall& call) -> Scripted {
      return call.text.contains("blockHash") ? Scripted(FakeNode::error(wording)) : std::nullopt;
    };
    expect_all_rows();
    node->mine(50, 1);
  }
}

TEST_P(Habit, PrunedHistoryStopsShortOfTheGap) {
  for (const bool prunes_bodies : {false, true}) {
    for (const bool verifies : {false, true}) {
      Job job(std::get<Wanted>(GetParam()), std::get<Blooms>(GetParam()));
      job.node->mine(500, 1);
      job.node->pruned_below = 300;
      job.node->prunes_bodies = prunes_bodies;
      job.table.from_receipts = verifies;
      const Error error = job.run().error();
      EXPECT_EQ(error.retry, Retry::kNever);
      EXPECT_THAT(error.describe(), AllOf(HasSubstr("pruned"), HasSubstr("archive node")));
      EXPECT_LT(job.cursor.block, 1);
    }
  }
}

TEST_P(Habit, AGapThatNoCallFillsIsWaitedAtAndNamed) {
  node->mine(1000, 1);
  omit(400, 599);
  node->on_call = [](const FakeCall& call) -> Scripted {
    return call.method.contains("Receipt") ? Scripted(R"("result":null)") : std::nullopt;
  };
  const Error error = run().error();
  EXPECT_EQ(error.retry, Retry::kBackoff);
  EXPECT_THAT(error.message, AllOf(HasSubstr("logs"), Not(HasSubstr("lags"))));
  EXPECT_LT(cursor.block, 400);
  node->on_indexed_logs = nullptr;
  expect_all_rows();
}

TEST_P(Habit, SystemLogsAreFoundWithAndWithoutVerifying) {
  for (const bool is_listed : {false, true}) {
    for (const bool verifies : {false, true}) {
      Job job(std::get<Wanted>(GetParam()), std::get<Blooms>(GetParam()));
      job.node->mine(100, 4);
      job.table.from_receipts = verifies;
      const auto add_system_log = [&](const Block& block, Logs& logs) {
        const std::string hash =
            fmt::format("0x{:08x}{}", is_listed ? 1 : 2, block.hash.substr(10));
        logs.push_back(
            {fmt::format("0x{:040x}", 99), {kEvent, kWallet}, hash, is_listed ? 1 : 2, 4});
      };
      // A listed one takes the place of the block's second transaction, which loses its receipt.
      job.also_on_logs = [&](const Block&, Logs& logs) { logs.resize(is_listed ? 2 : 4); };
      job.node->has_receipt = [&](const std::string& hash) {
        return !is_listed || !hash.starts_with("0x00000001");
      };
      job.node->on_indexed_logs = [&](const Block& block, Logs& logs) {
        if (block.logs > 0) add_system_log(block, logs);
      };
      must(job.run());
      EXPECT_EQ(job.rows.size(), job.expected().size() + 100) << is_listed << verifies;
    }
  }
}

TEST_P(Habit, ArraysAreRefusedInAnyWay) {
  using Kind = http::Failure::Kind;
  const std::vector<http::Outcome> refusals{
      http::Response{.status = 400, .body = "Bad Request"},
      http::Response{.status = 403, .body = "Forbidden"},
      http::Response{.status = 413},
      http::Response{.status = 500, .body = "<html>"},
      http::Response{.body = R"({"id":null,"error":{"code":-32700,"message":"parse error"}})"},
      std::unexpected(http::Failure{Kind::kConnection, "reset"})};
  for (const http::Outcome& refusal : refusals) {
    Job job(std::get<Wanted>(GetParam()), std::get<Blooms>(GetParam()));
    job.node->mine(200, 1);
    int refused = 0;
    job.node->on_request = [&](const http::Request& request) {
      refused += request.body.starts_with('[') ? 1 : 0;
      return request.body.starts_with('[') ? std::optional(refusal) : std::nullopt;
    };
    job.expect_all_rows();
    EXPECT_THAT(job.passing_faults, IsEmpty());
    EXPECT_LT(refused, 30);
  }
}

TEST_P(Habit, ArraysAreRefusedOnlyForAWhile) {
  node->mine(100, 1);
  expect_all_rows();
  bool refuses = true;
  int batches = 0;
  node->on_request = [&](const http::Request& request) -> std::optional<http::Outcome> {
    if (!request.body.starts_with('[')) return std::nullopt;
    if (refuses) return http::Response{.status = 400};
    ++batches;
    return std::nullopt;
  };
  node->mine(100, 1);
  expect_all_rows();
  refuses = false;
  for (int i = 0; i < 300 && batches == 0; ++i) {
    node->mine(2, 1);
    must(run());
  }
  EXPECT_GT(batches, 0);
}

TEST_P(Habit, ThereIsNoGetLogs) {
  node->mine(300, 2);
  refuse("eth_getLogs");
  expect_all_rows();
}

TEST_P(Habit, ThereAreNoReceipts) {
  node->mine(300, 2);
  refuse("Receipt");
  expect_all_rows();
  node->mine(47, 2);
  expect_all_rows();
  if (node->has_full_blooms) return;  // Then nothing tells a round number from a cap.
  wallet_period = 1;
  rows.clear();
  cursor = {};
  node->mine(2, 150);
  expect_all_rows();
}

TEST_P(Habit, AnOutageOfTheChecksDoesNotPassALateBlock) {
  wallet_period = 1;
  node->mine(100, 2);
  expect_all_rows();
  node->mine(1, 2);
  int polls = 6;
  node->on_call = [&](const FakeCall& call) -> Scripted {
    if (call.text.contains("latest")) --polls;
    if (polls <= 0 || call.method == "eth_getBlockByNumber") return std::nullopt;
    return call.text.contains("blockHash") ? R"("result":[])" : FakeNode::error("try later");
  };
  expect_all_rows();
}

TEST_P(Habit, TheFirstBlockEverReadHasOnlySomeLogsAndNoReceiptsYet) {
  wallet_period = 1;
  node->mine(1, 6);
  int polls = 8;
  node->on_call = [&](const FakeCall& call) -> Scripted {
    if (call.text.contains("latest")) --polls;
    return polls > 0 && call.method.contains("Receipt") ? Scripted(R"("result":null)")
                                                        : std::nullopt;
  };
  node->on_indexed_logs = [&](const Block& block, Logs& logs) {
    if (polls > 0 && block.number == 1) logs.resize(3);
  };
  expect_all_rows();
}

TEST(Habits, ACapIsNotClearedByABackendThatLags) {
  Job job;
  job.wallet_period = 10;
  job.node->mine(400, 1);
  job.node->silent_cap = 12;
  int lies = 2;
  job.node->on_request = [&](const http::Request& request) -> std::optional<http::Outcome> {
    const bool is_repeat = request.body.contains(kWallet) && !request.body.contains("ByNumber");
    job.node->lag = is_repeat && job.cursor.block > 0 && --lies >= 0 ? 399 : 0;
    return std::nullopt;
  };
  job.expect_all_rows();
  EXPECT_LE(lies, 0);
}

TEST(Habits, IndexesRestartWhereFewBlocksShowIt) {
  Rows ordinary;
  for (const bool restarts : {false, true}) {
    Job job;
    job.wallet_period = 10;
    job.node->mine(300, 4);
    job.also_on_logs = [&](const Block& block, Logs& logs) {
      if (block.number >= 20) logs.erase(logs.begin(), logs.begin() + 2);
      for (int i = 0; auto& log : logs) log.log_index = restarts ? i++ % 2 : i++;
    };
    must(job.run());
    if (!restarts) ordinary = job.rows;
    EXPECT_EQ(job.rows, ordinary);
  }
}

TEST(Habits, ANodeThatAllowsNoCheckIsStillRead) {
  Job job;
  const auto& node = job.node;
  node->mine(300, 2);
  node->on_request = [](const http::Request& request) -> std::optional<http::Outcome> {
    const bool is_wide = request.body.contains("eth_getLogs") && !request.body.contains(kWallet);
    if (is_wide || request.body.contains("Receipt")) return http::Response{.status = 403};
    return std::nullopt;
  };
  job.expect_all_rows();
}

TEST_P(Habit, NullStandsForNoLogs) {
  node->sends_null_for_no_logs = true;
  for (int i = 0; i < 4; ++i) {
    node->mine(100, 0);
    node->mine(47, 1);
  }
  node->mine(5, 0);
  expect_all_rows();
}

TEST_P(Habit, LogIndexesRestartOrRepeat) {
  node->mine(300, 6);
  const Rows ordinary = expected();
  for (const auto& indexes : {std::array{0, 1, 0, 1, 0, 1}, std::array{0, 0, 1, 1, 2, 2}}) {
    for (const bool in_receipts_too : {true, false}) {
      Job job(std::get<Wanted>(GetParam()), std::get<Blooms>(GetParam()));
      job.node->mine(300, 6);
      (in_receipts_too ? job.also_on_logs : job.node->on_indexed_logs) = [&](const Block&,
                                                                             Logs& logs) {
        for (std::size_t i = 0; i < logs.size(); ++i) logs[i].log_index = indexes.at(i);
      };
      must(job.run());
      EXPECT_EQ(job.rows, ordinary) << indexes[1] << in_receipts_too;
    }
  }
}

TEST_P(Habit, HeightsAreSkipped) {
  node->mine(400, 1);
  node->skipped = {31, 32, 101, 200, 201, 202, 203, 204, 287, 340, 341, 399};
  for (const bool is_an_error : {false, true}) {
    rows.clear();
    cursor = {};
    node->on_call = [&](const FakeCall& call) -> Scripted {
      const auto is_named = [&](auto height) {
        return call.text.contains(fmt::format("\"{:#x}\"", height));
      };
      if (!is_an_error || std::ranges::none_of(node->skipped, is_named)) return std::nullopt;
      return R"("error":{"code":12,"message":"requested epoch was a null round"})";
    };
    expect_all_rows();
  }
}

TEST_P(Habit, ABlockThatIsOnlyLateIsNotTakenForSkipped) {
  wallet_period = 1;
  node->mine(50, 1);
  node->on_call = [](const FakeCall& call) -> Scripted {
    return call.text.contains(R"(["0x20")") ? Scripted(R"("result":null)") : std::nullopt;
  };
  EXPECT_FALSE(run());
  EXPECT_LT(cursor.block, 32);
  node->on_call = nullptr;
  expect_all_rows();
}

TEST_P(Habit, FinalityIsStuck) {
  node->mine(1, 1);
  node->mine(1'000'000, 0);
  node->mine(100, 1);
  node->finality_lag = node->head;
  expect_all_rows();
  EXPECT_LT(calls(), 1500);
  EXPECT_GT(cursor.final_block, node->head - 1000);
}

// What the checks may cost: a quarter more calls and 50, against a node that is only asked.
TEST_P(Habit, AnHonestNodeStaysCheap) {
  const int calls_each = 1 + static_cast<int>(table.filters.size());
  node->mine(20'000, 2);
  node->max_range = 100;
  int ranges = 0;  // Only they share a request with a header.
  node->on_request = [&](const http::Request& request) {
    ranges += request.body.contains("fromBlock") && request.body.contains("ByNumber") ? 1 : 0;
    return std::nullopt;
  };
  expect_all_rows();
  EXPECT_LT(ranges, 290);
  EXPECT_LE(calls(), (1.25 * calls_each * (ranges + 64)) + 50);
  EXPECT_THAT(passing_faults, IsEmpty());

  node->calls.clear();
  for (int i = 0; i < 50; ++i) {
    node->mine(1, 2);
    must(run());
  }
  EXPECT_LE(calls() - node->calls["eth_getBlockByNumber"], 50 * calls_each);
}

TEST(Habits, MixedAtRandomLoseNoRow) {
  const auto property = [] {
    std::mt19937 random(*rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<unsigned>())));
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    Job job(static_cast<Wanted>(below(3)), static_cast<Blooms>(below(2)));
    FakeNode& node = *job.node;
    job.wallet_period = 1 + below(60);
    node.mine(300 + below(700), 1 + below(6));
    if (below(3) == 0) node.silent_cap = 10 + below(200);
    if (below(3) == 0) node.silent_range = 20 + below(500);
    if (below(3) == 0) node.max_range = 100 + below(500);
    if (below(3) == 0) node.max_batch = 1 + below(4);
    if (const int first = below(200); below(2) == 0) job.omit(first, first + 150 + below(200));
    for (int skips = below(2) * 8; skips > 0; --skips) node.skipped.insert(1 + below(200));
    node.ignores_block_hash = below(3) == 0;
    node.sends_null_for_no_logs = below(3) == 0;
    node.has_block_receipts = below(4) > 0;
    node.finality_lag = below(2) * 64;
    must(job.run());
    RC_ASSERT(job.rows == job.expected());
  };
  for_all(property, 60);
}

}  // namespace
}  // namespace penstock::test
