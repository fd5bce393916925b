#include <random>
#include <set>

#include <gmock/gmock.h>

#include "evm/chain.h"
#include "evm/log_fetcher.h"
#include "sources/fake_node.h"
#include "support/check.h"

namespace penstock::test {
namespace {

using evm::LogFilter;
using Block = FakeNode::Block;
using Logs = std::vector<FakeNode::Log>;
using Rows = std::vector<std::string>;
using Scripted = std::optional<std::string>;

std::string address(std::uint64_t value) { return fmt::format("0x{:040x}", value); }
std::string word(std::uint64_t value) { return fmt::format("0x{:064x}", value); }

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
    const auto pool = std::make_shared<evm::EndpointPool>(
        evm::PoolOptions{.endpoints = {{must(http::Url::parse("https://node.test"))}}}, node,
        Log());
    chain.emplace(evm::ChainOptions(), [pool] { return pool; }, Log());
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
    evm::LogFetcher fetcher(client, table);
    for (int waits = 0; next <= last;) {
      std::optional<evm::FetchedLogs> fetched;
      if (path == Path::kRanges) {
        fetched = TRY(fetcher.next_range(next, last, false));
      } else {
        const std::int64_t end = std::min(last + 1, next + fetcher.blocks_at_once());
        const std::vector<std::int64_t> numbers(std::from_range, std::views::iota(next, end));
        if (auto headers = TRY(client.headers(numbers))) fetched = TRY(fetcher.by_hash(*headers));
      }
      waits = fetched ? 0 : waits + 1;
      if (waits == 8) return fail_for_now("not yet");
      if (!fetched) continue;
      for (const auto& log : fetched->logs) {
        rows.push_back(
            fmt::format("log_{}_{}@{}", log.block_hash, log.log_index, log.block_timestamp));
      }
      next = fetched->headers.back().number + 1;
      client.endpoint().made_progress();
    }
    return {};
  }

  Rows all_rows() const { return node->rows(0, node->head); }
  // How many calls of each method were made since this was last asked.
  std::map<std::string, int> take_calls() const { return std::exchange(node->calls, {}); }

  std::shared_ptr<FakeNode> node = std::make_shared<FakeNode>();
  evm::LogTable table = evm::raw_logs_table();
  std::optional<evm::Chain> chain;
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
  EXPECT_EQ(take_calls(),
            (std::map<std::string, int>{{"eth_chainId", 1}, {"eth_getBlockByNumber", 2}}));

  table.filters = {{.first_block = 9'000'000, .last_block = 9'000'009}};
  EXPECT_EQ(must(read()), node->rows(9'000'000, 9'000'009));
  EXPECT_EQ(node->calls["eth_getLogs"], 1);
  EXPECT_EQ(node->calls["eth_getBlockByNumber"], 3);
}

TEST_F(Fetching, ALongListGoesInChunksThatShareARequestAndKeepTheRange) {
  node->mine(31, 3);
  table.filters = {from_addresses(0, 5000)};
  EXPECT_EQ(must(read()), all_rows());
  EXPECT_EQ(take_calls()["eth_getLogs"], 5);
  EXPECT_EQ(node->requests, 2);  // One is for the chain id.

  node->max_filter_values = 300;
  EXPECT_EQ(must(read()), all_rows());
  EXPECT_EQ(take_calls()["eth_getLogs"], 5 + 10 + 20);
  EXPECT_EQ(must(read()), all_rows());
  EXPECT_EQ(take_calls()["eth_getLogs"], 20);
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
    EXPECT_EQ(must(read()), all_rows());
    EXPECT_EQ(take_calls()["eth_getLogs"], 1 + 10) << wording;
  }
}

TEST_F(Fetching, ReadersShareTheProvidersLimitButNotEachOthersDensity) {
  node->mine(20'000'000, 0);
  node->mine(200, 10);
  node->max_results = 500;
  node->max_range = node->head;
  table.filters = {from_addresses(100, 50)};
  EXPECT_EQ(must(read()), Rows{});
  EXPECT_LT(node->requests, 30);

  table.filters = {from_addresses(100, 51)};  // Reopened, because its list grew.
  take_calls();
  must(read(Path::kRanges, 0, 999'999));
  EXPECT_EQ(take_calls()["eth_getLogs"], 1);

  table.filters = {LogFilter{}};
  std::string first_call;
  node->on_call = [&](const FakeCall& call) -> Scripted {
    if (call.method == "eth_getLogs" && first_call.empty()) first_call = call.text;
    return std::nullopt;
  };
  must(read(Path::kRanges, 20'000'001, node->head));
  EXPECT_THAT(first_call, testing::HasSubstr(fmt::format(R"("toBlock":"{:#x}")", 20'000'032)));

  node->max_range = 20;
  must(read(Path::kRanges, 0, 99));
  table.filters = {from_addresses(7, 1)};
  first_call.clear();
  must(read(Path::kRanges, 0, 99));
  EXPECT_THAT(first_call, testing::ContainsRegex(R"re("toBlock":"0x([89a-f]|1[0-3])")re"));
}

}  // namespace
}  // namespace penstock::test
