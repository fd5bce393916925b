#include "evm/rpc/fault.h"

#include <random>

#include <gmock/gmock.h>

#include "evm/rpc/cooldown.h"
#include "evm/rpc/reply_parser.h"
#include "evm/rpc/request_budget.h"
#include "support/check.h"

namespace penstock::evm {
namespace {

using namespace std::chrono_literals;
using enum Fault::Kind;

struct Wording {
  std::int64_t code = 0;
  std::string text;
  std::optional<std::int64_t> blocks;
};

void expect_kind(Fault::Kind kind, const std::vector<Wording>& wordings) {
  for (const auto& [code, text, blocks] : wordings) {
    const Fault fault = classify_error(code, text);
    EXPECT_EQ(fault.kind, kind) << text;
    EXPECT_EQ(fault.suggested_blocks, blocks) << text;
  }
}

TEST(ProviderWordings, OfAContractThatFails) {
  expect_kind(kReverted, {{3, "execution reverted: ERC20: transfer amount exceeds balance"},
                          {-32000, "execution reverted: unauthorized: rate limit of this batch"},
                          {-32000, "invalid opcode: INVALID"},
                          {-32000, "invalid jump destination"},
                          {-32000, "stack underflow (0 <=> 1)"},
                          {-32000, "out of gas"},
                          {-32000, "rpc error: code = Unknown desc = invalid opcode: PUSH0"},
                          {-32003, "EVM error: InvalidFEOpcode"},
                          {-32603, "EVM error MemoryLimitOOG"},
                          {-32000, "max initcode size exceeded"},
                          {-32015, "VM execution error.: Bad instruction fe"}});
  expect_kind(kUnknown, {{-32000, "execution aborted (timeout = 5s)"},
                         {-32015, "VM execution error."},
                         {-32003, "EVM error: FatalExternalError"},
                         {-32000, "upstream request reverted to fallback"},
                         {-32005, "project ran out of gas"},
                         {-32003, "EVM error: database error"}});
}

TEST(ProviderWordings, OfMissingStateAndTraces) {
  expect_kind(kPruned, {{-32000, "missing trie node 1a2b (path ) state 0x1a2b is not available"},
                        {-32000, "required historical state unavailable (reexec=128)"},
                        {-32603, "state at block #12 is pruned"},
                        {-32000, "old data not available due to pruning"},
                        {-32002, "No state available for block 12"}});
  expect_kind(kBehind, {{-32000, "header for hash not found"},
                        {-32001, "block not found: hash 0x1a2b"},
                        {-32000, "genesis is not traceable"}});
  expect_kind(kDisabled, {{-32601, "method trace_block not found"},
                          {-32600, "debug_traceBlockByHash is not available on the Free tier"}});
}

TEST(ProviderWordings, OfARangeThatIsTooWide) {
  expect_kind(
      kTooWide,
      {
          {-32602, "Log response size exceeded; this block range should work: [0x10, 0x2f]", 32},
          {-32600, "you can ask for up to a 500 block range", 500},
          {-32600, "up to a 10000 block range; this block range should work: [0x0, 0x9]", 10},
          {-32005, "query returned more than 10000 results. Try with this block range [0xA, 0xB]",
           2},
          {-32602, "range 70000 exceeds limit of 10000", 10'000},
          {-32614, "eth_getLogs is limited to a 10,000 range", 10'000},
          {-32000, "block range is too wide"},
          {-32000, "maximum [from, to] blocks distance: 3000", 3000},
          {-32701, "exceed maximum block range: 50000", 50'000},
          {-32602, "query exceeds max results 20000, retry with the range 700-799", 100},
          {-32602, "query exceeds max block range 50", 50},
          {-32000, "query returns too many logs, narrow your filter: 20000"},
          {-32062, "Block range is too large"},
          {-32000, "backend response too large"},
          {-32000, "logs matched by query exceeds limit of 10000"},
          {-32602, "Query returned more than 10000 results. Try [0x1, 0x4]", 4},
          {-32008, "Response is too big"},
          {-32000, "requested too many blocks from 1 to 9000, maximum is set to 2048", 2048},
          {-32000, "this call is limited to a 1000 blocks range", 1000},
          {-32005, "ask for at most 1000 blocks", 1000},
          {-32005, "Maximum allowed number of requested blocks is 1000", 1000},
          {-32602, "Block range limit exceeded"},
          {-32602, "limited to 1024 block range", 1024},
          {-32000, "Max range: 800", 800},
          {-32000, "block range exceeds the per-request limit of 50", 50},
          {-32000, "block range too large; buy credits for more"},
          {-32000, "too many results, see https://node.test/rate-limits/sec"},
          {-32000, "block range too large (2000), maximum allowed is 1000", 1000},
          {-32005, "limit exceeded"},  // Shrinking ends at one block, which names the remedy.
      });
  std::string body =
      R"({"id":1,"error":{"code":-32602,"message":"invalid params","data":"bigger than range limit 2000"}})";
  const auto fault = std::get<Fault>(ReplyParser().parse(body)->front().answer);
  EXPECT_EQ(fault.kind, kTooWide);
  EXPECT_EQ(fault.suggested_blocks, 2000);
}

TEST(ProviderWordings, OfARateLimit) {
  expect_kind(kRateLimited, {{429, "the app has exceeded its compute units per second capacity"},
                             {429, "no"},
                             {-32005, "project request rate exceeded"},
                             {-32005, "daily request count exceeded"},
                             {-32007, "25/second request limit reached"},
                             {-32012, "credits limited to 6000/sec"},
                             {-32090, "call rate limit exhausted, retry in 10s"},
                             {-32016, "over rate limit"}});
  EXPECT_EQ(classify_error(-32090, "rate limit exhausted, retry in 10s").retry_after, 10s);
  EXPECT_EQ(classify_error(-32090, "rate limit exhausted, retry in 10m0s").retry_after, 10min);
}

TEST(ProviderWordings, OfANodeThatIsBehind) {
  expect_kind(kBehind, {{-32602, "block range extends beyond current head block"},
                        {-32000, "unknown block"},
                        {-32000, "header not found"},
                        {-32019, "block is out of range"},
                        {-32014, "block not found"},
                        {-32603, "invalid block height: 77"},
                        {-32000, "cannot query unfinalized data"},
                        {-32000, "requested to block 9 after last accepted block 7"}});
}

TEST(ProviderWordings, OfEverythingElse) {
  expect_kind(kBatchTooLarge, {{-32000, "batch limit 100 exceeded"}});
  expect_kind(kUnknown, {{-32011, "no backend is currently healthy"}, {-32503, "oh dear"}});
  expect_kind(kPruned,
              {{4444, "pruned history unavailable"},
               {4444, "gone"},
               {-32001, "Receipt not available"},
               {-32000, "height 1 is not available, lowest height is 100"},
               {-32001, "requested block is before the earliest available block 100"},
               {-32602, "Archive requests require a personal token"},
               {-32600, "Block range older than 128 blocks is not supported on the free tier"}});
}

TEST(RateWindow, NoSecondHoldsMoreThanTheRateAndNoneIsWasted) {
  test::for_all([](unsigned seed) {
    std::mt19937 random(seed);
    const std::size_t rate = 1 + (random() % 30);
    RateWindow window(rate);
    std::vector<RateWindow::Clock::time_point> turns;
    RateWindow::Clock::time_point now;
    for (int request = 0; request < 60; ++request) {
      now += std::chrono::milliseconds(random() % 3 == 0 ? random() % 2000 : 0);
      const std::size_t calls = 1 + (random() % rate);
      auto earliest = turns.empty() ? now : std::max(now, turns.back());
      if (turns.size() + calls > rate) {
        earliest = std::max(earliest, turns[turns.size() + calls - rate - 1] + RateWindow::kSpan);
      }
      turns.insert(turns.end(), calls, window.book(calls, now));
      RC_ASSERT(turns.back() == earliest);
    }
    for (std::size_t i = rate; i < turns.size(); ++i) RC_ASSERT(turns[i] - turns[i - rate] > 1s);
  });
}

TEST(Cooldown, DoublesWhileFailuresGoOnAndIsThenForgotten) {
  Cooldown rest;
  Cooldown::Clock::time_point now(1h);
  const auto expect_rest_of = [&](std::chrono::seconds length) {
    rest.begin(now, 1s);
    rest.begin(now + 1ms, 1s);
    now += length;
    EXPECT_TRUE(rest.lasts_at(now - 1ms));
    EXPECT_FALSE(rest.lasts_at(now));
  };
  for (const auto length : {1s, 2s, 4s, 8s, 16s, 16s}) expect_rest_of(length);
  now += 1min;
  expect_rest_of(1s);
}

}  // namespace
}  // namespace penstock::evm
