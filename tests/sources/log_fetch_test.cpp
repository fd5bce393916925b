#include <random>
#include <set>

#include <gmock/gmock.h>

#include "base/text/text.h"
#include "evm/chain/chain.h"
#include "evm/chain/headers.h"
#include "evm/logs/log_fetcher.h"
#include "evm/logs/state_sync.h"
#include "sources/fake_node.h"
#include "sources/following.h"
#include "support/check.h"
#include "support/word.h"

namespace penstock::test {
namespace {

using evm::LogFilter;
using testing::AllOf;
using testing::HasSubstr;
using Calls = std::map<std::string, int>;
using Block = FakeNode::Block;
using Logs = std::vector<FakeNode::Log>;
using Rows = std::vector<std::string>;
using Scripted = std::optional<std::string>;

std::string address(std::uint64_t value) { return fmt::format("0x{:040x}", value); }

LogFilter from_addresses(int first, int count) {
  LogFilter filter;
  for (int i = first; i < first + count; ++i) filter.addresses.push_back(address(i));
  return filter;
}

enum class Path : std::uint8_t { kRanges, kHashes };

// Drives fetchers as the follower does, over one endpoint.
struct Rig {
  Rig() { forget(); }

  void forget() {
    auto pool = std::make_shared<evm::EndpointPool>(
        evm::PoolOptions{.endpoints = {{must(http::Url::parse("https://node.test"))}}}, node,
        Log());
    chain.emplace(evm::ChainOptions(), [pool] { return pool; }, Log());
  }

  // The calls for logs in requests that ask for a range, which no check is part of.
  void count_range_calls() {
    node->on_request = [this](const http::Request& request) {
      if (request.body.contains("fromBlock") && request.body.contains("ByNumber")) {
        ++range_requests;
        range_calls += static_cast<int>(split(request.body, '{').size() - 2) / 2;
      }
      return std::nullopt;
    };
  }

  // Opens a new fetcher after each passing fault, and gives up after many.
  Result<Rows> read(Path path, std::int64_t first, std::int64_t last) {
    Rows rows;
    for (int faults = 0;; ++faults) {
      auto done = chain->with_node(
          {}, [&](evm::RpcClient& client) { return read_on(client, path, first, last, rows); });
      if (done) return rows;
      if (done.error().retry == Retry::kNever || faults == 40) return std::unexpected(done.error());
    }
  }
  Result<Rows> read(Path path = Path::kRanges) { return read(path, 0, node->head); }

  Result<> read_on(evm::RpcClient& client, Path path, std::int64_t& next, std::int64_t last,
                   Rows& rows) const {
    evm::LogFetcher fetcher(client, table, keccak);
    for (int waits = 0; next <= last;) {
      std::optional<evm::FetchedLogs> fetched;
      if (path == Path::kRanges) {
        fetched = TRY(fetcher.next_range(next, last, false));
      } else {
        const std::int64_t end = std::min(last + 1, next + fetcher.blocks_at_once());
        const std::vector<std::int64_t> numbers(std::from_range, std::views::iota(next, end));
        if (auto headers = TRY(evm::fetch_headers(client, numbers))) {
          fetched = TRY(fetcher.by_hash(*headers, last, node->head));
        }
      }
      waits = fetched ? 0 : waits + 1;
      if (waits == 8) return fail_for_now("not yet");
      if (!fetched) continue;
      for (const auto& log : fetched->logs) {
        rows.push_back(
            fmt::format("log_{}_{}@{}", log.block_hash, log.log_index, log.block_timestamp));
      }
      next = fetched->through.block + 1;
      client.endpoint().made_progress();
    }
    return {};
  }

  Rows all_rows() const { return node->rows(0, node->head); }
  // How many calls of each method were made since this was last asked.
  Calls take_calls() const { return std::exchange(node->calls, {}); }

  std::shared_ptr<FakeNode> node = std::make_shared<FakeNode>();
  evm::LogTable table = evm::raw_logs_table();
  std::optional<evm::Chain> chain;
  int range_requests = 0;
  int range_calls = 0;
  evm::Keccak keccak = must(evm::Keccak::create());
};

bool passes(const LogFilter& filter, const Block& block, const FakeNode::Log& log) {
  if (block.number < filter.first_block || block.number > filter.last_block) return false;
  for (std::size_t i = 0; i < filter.topics.size(); ++i) {
    if (filter.topics[i].empty()) continue;
    if (i >= log.topics.size() || !std::ranges::contains(filter.topics[i], log.topics[i])) {
      return false;
    }
  }
  return filter.addresses.empty() || std::ranges::contains(filter.addresses, log.address);
}

LogFilter random_filter(std::mt19937& random) {
  const auto some = [&](auto spell) {
    std::set<std::string> values;
    for (auto count = random() % 2 * (random() % 9); count > 0; --count) {
      values.insert(spell(random() % 8));
    }
    return std::vector(std::from_range, values);
  };
  LogFilter filter{.addresses = some(address)};
  for (auto places = random() % 4; places > 0; --places) filter.topics.push_back(some(word));
  if (random() % 2 == 0) filter.first_block = static_cast<std::int64_t>(random() % 40);
  if (random() % 2 == 0) filter.last_block = static_cast<std::int64_t>(random() % 60);
  return filter;
}

TEST(LogFetcher, GivesExactlyTheMatchingLogsUnderAnyLimits) {
  std::size_t rows = 0;
  const auto property = [&] {
    std::mt19937 random(*rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<unsigned>())));
    Rig rig;
    FakeNode& node = *rig.node;
    for (int i = 0; i < 12; ++i) {
      node.mine(1 + static_cast<int>(random() % 6), static_cast<int>(random() % 7));
    }
    node.on_logs = [](const Block& block, Logs& logs) {
      std::minstd_rand own(block.number);
      for (auto& log : logs) {
        for (auto count = own() % 5; count > 0; --count) log.topics.push_back(word(own() % 8));
      }
    };
    node.max_range = 1 + static_cast<std::int64_t>(random() % 50);
    node.max_filter_values = 1 + (random() % 8);
    node.max_batch = random() % 2 == 0 ? 1 + (random() % 8) : 1000;
    node.max_results = random() % 2 == 0 ? 1 + (random() % 20) : 1000;
    node.has_block_receipts = random() % 3 > 0;
    node.has_blooms = random() % 3 > 0;
    rig.table.from_receipts = random() % 6 == 0;
    auto& filters = rig.table.filters;
    filters.resize(random() % 4);
    for (auto& filter : filters) filter = random_filter(random);

    const Rows expected = node.rows(0, node.head, [&](const Block& block, const auto& log) {
      return std::ranges::any_of(filters, [&](const auto& one) { return passes(one, block, log); });
    });
    RC_ASSERT(must(rig.read(Path::kRanges)) == expected);
    if (random() % 2 == 0) rig.forget();
    RC_ASSERT(must(rig.read(Path::kHashes)) == expected);
    rows += expected.size();
  };
  for_all(property, 120);
  EXPECT_GT(rows, 1000);
}

class Fetching : public testing::Test, public Rig {};

TEST_F(Fetching, AStretchWithoutFiltersCostsOneHeader) {
  node->mine(20'000'000, 1);
  table.filters.clear();
  EXPECT_EQ(must(read()), Rows{});
  EXPECT_EQ(must(read(Path::kHashes, 5, 5)), Rows{});
  EXPECT_EQ(take_calls(), (Calls{{"eth_chainId", 1}, {"eth_getBlockByNumber", 2}}));

  table.filters = {{.first_block = 9'000'000, .last_block = 9'000'009}};
  count_range_calls();
  EXPECT_EQ(must(read()), node->rows(9'000'000, 9'000'009));
  EXPECT_EQ(range_calls, 1);
  EXPECT_LE(node->calls["eth_getBlockByNumber"], 4);
}

TEST_F(Fetching, ALongListGoesInChunksThatShareARequestAndKeepTheRange) {
  node->mine(31, 3);
  table.filters = {from_addresses(0, 5000)};
  count_range_calls();
  EXPECT_EQ(must(read()), all_rows());
  EXPECT_EQ(std::exchange(range_calls, 0), 5);
  EXPECT_EQ(range_requests, 1);

  node->max_filter_values = 300;
  EXPECT_EQ(must(read()), all_rows());
  EXPECT_EQ(std::exchange(range_calls, 0), 5 + 10 + 20);
  EXPECT_EQ(must(read()), all_rows());
  EXPECT_EQ(range_calls, 20);
}

TEST_F(Fetching, AStatedLimitOnValuesIsTakenAtOnce) {
  node->mine(5, 3);
  table.filters = {from_addresses(0, 1000)};
  for (const std::string wording : {"a maximum of 100 addresses or topics is allowed",
                                    "too many filters. The current limit is 100"}) {
    forget();
    node->on_call = [&](const FakeCall& call) -> Scripted {
      return call.text.size() > 5000 ? Scripted(FakeNode::error(wording)) : std::nullopt;
    };
    count_range_calls();
    EXPECT_EQ(must(read()), all_rows());
    EXPECT_EQ(std::exchange(range_calls, 0), 1 + 10) << wording;
  }
}

TEST_F(Fetching, ReadersShareTheProvidersLimitButNotEachOthersDensity) {
  node->mine(20'000'000, 0);
  node->mine(200, 10);
  node->max_results = 500;
  node->max_range = node->head;
  table.filters = {from_addresses(100, 50)};
  count_range_calls();
  EXPECT_EQ(must(read()), Rows{});
  EXPECT_LT(range_requests, 30);

  table.filters = {from_addresses(100, 51)};  // Reopened, because its list grew.
  range_calls = 0;
  must(read(Path::kRanges, 0, 999'999));
  EXPECT_EQ(range_calls, 1);

  table.filters = {LogFilter{}};
  std::string first_call;
  node->on_call = [&](const FakeCall& call) -> Scripted {
    if (call.method == "eth_getLogs" && first_call.empty()) first_call = call.text;
    return std::nullopt;
  };
  must(read(Path::kRanges, 20'000'001, node->head));
  EXPECT_THAT(first_call, HasSubstr(fmt::format(R"("toBlock":"{:#x}")", 20'000'032)));

  node->max_range = 20;
  must(read(Path::kRanges, 0, 99));
  table.filters = {from_addresses(7, 1)};
  first_call.clear();
  must(read(Path::kRanges, 0, 99));
  EXPECT_THAT(first_call, testing::ContainsRegex(R"re("toBlock":"0x([89a-f]|1[0-3])")re"));
}

TEST_F(Fetching, RefusalsAreJudgedByTheirBodyAndHintsOnlyIfSmaller) {
  node->mine(31, 1);
  std::vector<std::string> asked;
  const auto refuse_first_with = [&](int status, const std::string& wording) {
    forget();
    node->on_request = nullptr;
    must(chain->with_node({}, [&](evm::RpcClient& client) { return chain->read_tips(client); }));
    asked.clear();
    node->on_request = [&, status, wording](const http::Request& request) {
      std::optional<http::Outcome> outcome;
      const std::size_t at = request.body.find("fromBlock");
      if (at == std::string::npos || !request.body.contains("ByNumber")) return outcome;
      asked.push_back(request.body.substr(at, request.body.find('}', at) - at));
      if (asked.size() > 1) return outcome;
      outcome =
          http::Response{.status = status, .body = fmt::format("{{{}}}", FakeNode::error(wording))};
      if (status == 0) outcome = std::unexpected(http::Failure{http::Failure::Kind::kTimeout});
      return outcome;
    };
    EXPECT_EQ(must(read()), all_rows()) << wording;
    return asked.at(1);
  };
  const auto range = [](int first, int last) {
    return fmt::format(R"(fromBlock":"{:#x}","toBlock":"{:#x}")", first, last);
  };
  EXPECT_EQ(refuse_first_with(400, "too wide, try [0x0, 0x4]"), range(0, 4));
  EXPECT_EQ(refuse_first_with(413, "limited to a 10 range"), range(0, 9));
  EXPECT_EQ(refuse_first_with(200, "request rate exceeded"), range(0, 31));
  EXPECT_EQ(refuse_first_with(200, "range extends beyond current head"), range(0, 31));
  EXPECT_EQ(refuse_first_with(200, "never seen before"), range(0, 15));
  EXPECT_EQ(refuse_first_with(0, "a timeout"), range(0, 15));
  EXPECT_EQ(refuse_first_with(200, "too wide, try [0x0, 0x1f]"), range(0, 15));
  EXPECT_THAT(asked, testing::ElementsAre(range(0, 31), range(0, 15), range(16, 31)));
}

TEST_F(Fetching, ALaggingNodeBehindABalancerLosesNothing) {
  node->mine(30, 2);
  table.filters = {from_addresses(1, 1)};
  for (const Path path : {Path::kRanges, Path::kHashes}) {
    int lagging = 3;
    node->on_request = [&](const http::Request& request) {
      node->lag = request.body.contains("eth_getLogs") && --lagging >= 0 ? 10 : 0;
      return std::nullopt;
    };
    EXPECT_EQ(must(read(path)).size(), 30);
    EXPECT_LT(lagging, 0);
  }
}

TEST_F(Fetching, GapsInABusyRangeAreFoundWhereverTheyLie) {
  node->mine(100, 2);
  const std::vector<evm::BlockSpan> gaps{{1, 3}, {40, 40}, {45, 60}, {90, 100}, {1, 100}};
  for (const evm::BlockSpan& gap : gaps) {
    forget();
    node->on_indexed_logs = [&](const Block& block, Logs& logs) {
      if (gap.holds(block.number)) logs.clear();
    };
    EXPECT_EQ(must(read()), all_rows()) << gap.first;
    EXPECT_LE(take_calls()["eth_getBlockReceipts"], gap.size() + 64) << gap.first;
  }
}

TEST_F(Fetching, EvidenceOfAGapOutlivesTheRangeThatGaveIt) {
  node->mine(2, 0);
  node->mine(1, 2);
  node->mine(20, 0);
  node->on_indexed_logs = [](const Block&, Logs& logs) { logs.clear(); };
  must(chain->with_node({}, [&](evm::RpcClient& client) -> Result<> {
    EXPECT_FALSE(TRY(evm::LogFetcher(client, table, keccak).next_range(0, 3, false)));
    return {};
  }));
  EXPECT_EQ(must(read()), all_rows());
}

TEST_F(Fetching, HistoryAsksForOneHeaderARangeAndForMissingTimestamps) {
  node->mine(31, 4);
  for (const bool sends_timestamps : {true, false}) {
    node->sends_timestamps = sends_timestamps;
    Consumer consumer(node, "start_at: 1\nfinality_depth: 0");
    node->on_call = [&](const FakeCall& call) -> Scripted {
      if (call.text.contains(R"("params":["0x)")) ++node->calls["by number"];
      return std::nullopt;
    };
    must(consumer.read_through(5));
    EXPECT_EQ(consumer.rows(), node->rows(1, 5));
    // The start's parent is read once, to anchor the first position.
    EXPECT_LE(take_calls()["by number"], sends_timestamps ? 3 : 6);
  }
}

TEST_F(Fetching, OverlappingFiltersAgreeThoughOnlySomeAnswersHaveTimestamps) {
  node->mine(10, 2);
  table.filters = {from_addresses(0, 2), from_addresses(0, 3)};
  node->on_call = [&](const FakeCall& call) -> Scripted {
    node->sends_timestamps = call.text.contains(address(2));
    return std::nullopt;
  };
  EXPECT_EQ(must(read()), all_rows());
}

TEST_F(Fetching, VerifyFindsWhatAFilteredAnswerLeavesOut) {
  node->mine(60, 3);
  node->on_indexed_logs = [](const Block&, Logs& logs) { logs.resize(logs.size() / 2); };
  Consumer consumer(node, "verify: receipts");
  must(consumer.read_through(60));
  EXPECT_EQ(consumer.rows(), all_rows());
  EXPECT_LT(node->calls["eth_getLogs"], 10);
  EXPECT_EQ(node->calls["eth_getBlockReceipts"], 61);
  EXPECT_EQ(node->calls["eth_getTransactionReceipt"], 0);
  EXPECT_THAT(make_dataset("dataset_name: ethereum.logs\nverify: true", node).mistakes,
              HasSubstr("receipts"));
}

TEST_F(Fetching, ReceiptsMustBeCompleteAndOfTheirBlock) {
  node->mine(1, 4);
  table.from_receipts = true;
  const auto receipt = [](const std::string& block_hash, const std::string& transaction) {
    return fmt::format(R"([{{"blockHash":"{}","transactionHash":"{}","logs":[]}}])", block_hash,
                       transaction);
  };
  const std::string hash = node->block(1).hash;
  for (const std::string& wrong : Rows{"null", "[]", "[1]", "[{}]", "\"0x1\"",
                                       receipt(hash, word(99)), receipt(word(77), hash)}) {
    forget();
    int left = 2;
    node->on_call = [&](const FakeCall& call) -> Scripted {
      if (call.method != "eth_getBlockReceipts" || --left < 0) return std::nullopt;
      return R"("result":)" + wrong;
    };
    EXPECT_EQ(must(read(Path::kRanges, 1, 1)), all_rows()) << wrong;
  }
  node->on_call = [](const FakeCall& call) -> Scripted {
    return call.method.contains("Receipt") ? Scripted(R"("result":null)") : std::nullopt;
  };
  EXPECT_EQ(read(Path::kRanges, 1, 1).error().message, "not yet");
}

TEST_F(Fetching, ANodeWithoutBlockReceiptsIsAskedForEachTransactionsInBatches) {
  node->mine(1, 240);
  node->has_block_receipts = false;
  table.from_receipts = true;
  EXPECT_EQ(must(read()), all_rows());
  EXPECT_EQ(node->calls["eth_getTransactionReceipt"], 120);
  EXPECT_LE(node->calls["eth_getBlockReceipts"], 3);
  EXPECT_LT(node->requests, 10);
}

TEST(StateSync, ItsTransactionHashFollowsFromTheBlock) {
  EXPECT_EQ(evm::state_sync_transaction(
                must(evm::Keccak::create()), 20'000'000,
                "0x8b047896ef57b3ebe10a6b0e4cc28a1e0491b09706c6e0f2b5eff3992cf04730"),
            "0x22735daca4cf5aa68524cac75d2b8f29888644ec8a997a48cd098e7db7bfa0df");
}

// What must hold for history and for recent blocks alike.
class EitherPath : public testing::TestWithParam<Path>, public Rig {
 protected:
  Result<Rows> read_all() { return read(GetParam()); }
};

INSTANTIATE_TEST_SUITE_P(Fetching, EitherPath, testing::Values(Path::kRanges, Path::kHashes));

TEST_P(EitherPath, ABlockWithTooManyLogsIsReadFromReceiptsAndRangesGrowAgain) {
  node->mine(20, 1);
  node->mine(1, 60);
  node->mine(1000, 1);
  node->max_results = 50;
  EXPECT_EQ(must(read_all()), all_rows());
  EXPECT_LT(node->requests, 200);
}

TEST_P(EitherPath, ABlockThatAlwaysFailsForNoStatedReasonIsReadFromReceipts) {
  node->mine(10, 1);
  bool touched = false;
  node->on_call = [&](const FakeCall& call) -> Scripted {
    const auto bound = [&](std::string_view key) {
      const std::size_t at = call.text.find(key);
      return at == std::string::npos ? -1 : std::stoi(call.text.substr(at + key.size()), {}, 16);
    };
    const bool has_it = call.text.contains(node->block(7).hash) ||
                        (bound(R"("fromBlock":")") <= 7 && bound(R"("toBlock":")") >= 7);
    if (call.method != "eth_getLogs" || !has_it) return std::nullopt;
    touched = true;
    return FakeNode::error("internal error");
  };
  EXPECT_EQ(must(read_all()), all_rows());
  EXPECT_TRUE(touched);
}

TEST_P(EitherPath, ABlockThatCannotBeReadAtAllStopsAndIsNamed) {
  node->mine(5, 1);
  node->mine(1, 60);
  node->max_results = 50;
  node->on_call = [](const FakeCall& call) -> Scripted {
    return call.method.contains("Receipt") ? Scripted(FakeNode::error("oh no")) : std::nullopt;
  };
  const Error error = read_all().error();
  EXPECT_EQ(error.retry, Retry::kNever);
  EXPECT_THAT(error.describe(), AllOf(HasSubstr("logs of block 6"), HasSubstr("more than 50"),
                                      HasSubstr("receipts of block 6: oh no")));
}

TEST_P(EitherPath, AnEmptyAnswerAgainstTheBloomIsNotBelieved) {
  node->mine(1, 55);
  for (const int lies : {2, 1000}) {
    forget();
    int left = lies;
    node->on_indexed_logs = [&](const Block& block, Logs& logs) {
      if (block.number == 1 && --left >= 0) logs.clear();
    };
    EXPECT_EQ(must(read_all()), all_rows());
  }
}

TEST_P(EitherPath, ABloomNeitherHidesABlockNorContradictsAFilteredAnswer) {
  node->mine(10, 2);
  table.filters = {from_addresses(5, 1)};
  EXPECT_EQ(must(read_all()), Rows{});
  EXPECT_EQ(node->calls["eth_getBlockReceipts"], 0);

  node->has_blooms = false;
  table.filters = {LogFilter{}};
  EXPECT_EQ(must(read_all()), all_rows());
  table.from_receipts = true;
  EXPECT_EQ(must(read_all()), all_rows());
}

TEST_P(EitherPath, NullIsNotYet) {
  node->mine(10, 2);
  for (const std::string method : {"eth_getLogs", "eth_getBlockByNumber"}) {
    int left = 15;
    node->on_call = [&](const FakeCall& call) -> Scripted {
      return call.method == method && --left >= 0 ? Scripted(R"("result":null)") : std::nullopt;
    };
    EXPECT_EQ(must(read_all()), all_rows()) << method;
  }
}

TEST_P(EitherPath, LogsThatKeepAnotherBlockHashGiveWayToReceipts) {
  node->mine(1, 2);
  node->on_call = [](const FakeCall& call) -> Scripted {
    if (call.method != "eth_getLogs") return std::nullopt;
    return fmt::format(
        R"("result":[{{"address":"{0}","topics":[],"data":"0x","blockNumber":"0x1",)"
        R"("blockHash":"{1}","transactionHash":"{1}","transactionIndex":"0x0","logIndex":"0x9"}}])",
        address(1), word(0xbad));
  };
  EXPECT_EQ(must(read(GetParam(), 1, 1)), all_rows());
}

TEST_P(EitherPath, AWrongTransactionIndexMeansFetchingTheBlockAgain) {
  node->mine(1, 4);
  int lies = 1;
  node->on_indexed_logs = [&](const Block& block, Logs& logs) {
    if (block.number != 1 || --lies < 0) return;
    logs.pop_back();
    logs.front().transaction_index = 1;
  };
  EXPECT_EQ(must(read_all()), all_rows());
}

TEST_P(EitherPath, TransactionIndexesNeedNotBePlacesInTheList) {
  node->mine(100, 6);
  for (const int shift : {27, 1}) {
    forget();
    node->on_logs = [&](const Block&, Logs& logs) {
      for (auto& log : logs) log.transaction_index += shift;
    };
    EXPECT_EQ(must(read_all()), all_rows());
    EXPECT_LT(take_calls()["eth_getBlockReceipts"], node->head);
  }
}

TEST_P(EitherPath, ExactRepeatsAreDropped) {
  node->mine(1, 4);
  node->on_indexed_logs = [](const Block&, Logs& logs) { logs.append_range(Logs(logs)); };
  EXPECT_EQ(must(read_all()), all_rows());
}

TEST_P(EitherPath, StateSyncLogsHaveOneIdHoweverTheyAreNumberedOrFetched) {
  node->chain_id = 137;
  node->mine(3, 6);
  const Rows all = all_rows();
  const Rows last_of_each{all.at(5), all.at(11), all.at(17)};
  for (const int first_index : {4, 0}) {
    // The block lists three transactions, so this fourth receipt is one too many.
    node->on_logs = [&, first_index](const Block& block, Logs& logs) {
      for (int i = 0; i < 2; ++i) {
        logs[4 + i].transaction_hash =
            evm::state_sync_transaction(keccak, block.number, block.hash);
        logs[4 + i].transaction_index = 3;
        logs[4 + i].log_index = first_index + i;
      }
    };
    for (const bool from_receipts : {false, true}) {
      table.from_receipts = from_receipts;
      table.filters = {LogFilter{}};
      EXPECT_EQ(must(read_all()), all);
      table.filters = {from_addresses(5, 1)};
      EXPECT_EQ(must(read_all()), last_of_each);
    }
  }
  node->on_indexed_logs = [](const Block&, Logs& logs) { logs.resize(logs.size() * 2 / 3); };
  EXPECT_EQ(must(read_all()), last_of_each);  // Missing from eth_getLogs, but not from receipts.
}

}  // namespace
}  // namespace penstock::test
