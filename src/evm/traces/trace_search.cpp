#include "evm/traces/trace_search.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace penstock::evm {
namespace {

constexpr std::ptrdiff_t kAccountsPerCall = 1000;
// Reading so few blocks costs about as much as searching them.
constexpr std::int64_t kFewestSearched = 16;
// After a search that has failed, or has spared less than half of its blocks.
constexpr std::int64_t kBlocksOfPause = 1000;

template <class Accounts>
Call trace_filter(std::int64_t first, std::int64_t last, std::string_view side,
                  const Accounts& accounts, std::string_view more = {}) {
  return {"trace_filter",
          fmt::format(R"([{{"fromBlock":"{:#x}","toBlock":"{:#x}","{}":["{}"]{}}}])", first, last,
                      side, fmt::join(accounts, R"(",")"), more)};
}

}  // namespace

void TraceSearch::note(const FullBlock& block) {
  for (const Transaction& transaction : block.transactions) {
    if (!transaction.is_system()) canary_ = {block.header.number, transaction.from};
  }
}

void TraceSearch::pause(std::int64_t at) {
  sizer_ = RangeSizer().for_sparse_logs(true);
  paused_through_ = at + kBlocksOfPause;
}

Result<std::optional<Fault>> TraceSearch::search(const Canary& canary, std::int64_t first,
                                                 std::int64_t last) {
  // One node must answer them all, and have the last block.
  std::vector<Call> calls{
      as_witness(header_by_number(last)),
      trace_filter(canary.block, last, "fromAddress", std::array{canary.sender}, R"(,"count":1)")};
  constexpr std::size_t kChecks = 2;
  // With both sides in one call, most nodes want both to match.
  for (const auto accounts : parties_.senders | std::views::chunk(kAccountsPerCall))
    calls.push_back(trace_filter(first, last, "fromAddress", accounts));
  for (const auto accounts : parties_.recipients | std::views::chunk(kAccountsPerCall))
    calls.push_back(trace_filter(first, last, "toAddress", accounts));
  const Reply reply = TRY(
      node_.finish_if_allowed(TRY(node_.start(std::move(calls), kMaxReplyBytes, Results::kRaw))));

  std::set<std::int64_t> hits;
  std::int64_t end = last;
  std::size_t most = 0;
  for (std::size_t i = 0; i < reply.answers.size(); ++i) {
    if (const auto* fault = std::get_if<Fault>(&reply.answers[i])) return *fault;
    const auto* raw = std::get_if<RawResult>(&reply.answers[i]);
    // Erigon may send an empty list as null.
    if (raw == nullptr && i >= kChecks) continue;
    if (raw == nullptr) return Fault{};
    if (i == 0) continue;
    const auto blocks = parser_.read_block_numbers(raw->json);
    if (!blocks || (i < kChecks && blocks->empty())) return Fault{};
    if (i < kChecks) continue;
    const auto is_asked_for = [&](std::int64_t block) { return block >= first && block <= last; };
    if (!std::ranges::all_of(*blocks, is_asked_for)) return Fault{};
    hits.insert_range(*blocks);
    most = std::max(most, blocks->size());
    // It may have been cut without a word.
    if (blocks->size() >= kLowestCap) end = std::min(end, std::ranges::max(*blocks));
  }
  sizer_.accepted(last - canary.block + 1, most, reply.bytes);
  hits.erase(hits.upper_bound(end), hits.end());
  searched_ = {first, end};
  if (2 * std::ssize(hits) > searched_.size() || sizer_.blocks() <= kFewestSearched) pause(end);
  hits.insert(end);
  hits_ = std::move(hits);
  return std::nullopt;
}

Result<> TraceSearch::advance(std::int64_t first, std::int64_t last) {
  if (searched_.holds(first) && searched_.last <= last) return {};
  searched_ = {};
  if (!canary_ || canary_->block > first || first <= paused_through_ ||
      node_.endpoint().facts().lacks_trace_filter) {
    return {};
  }
  const Canary canary = *canary_;
  for (;;) {
    const std::int64_t end = std::min(last, canary.block + sizer_.blocks() - 1);
    if (end - first + 1 < kFewestSearched) return {};
    const auto fault = TRY(search(canary, first, end));
    if (!fault) return {};
    if (fault->kind == Fault::Kind::kDisabled || fault->kind == Fault::Kind::kDenied) {
      node_.endpoint().learn([](Endpoint::Facts& facts) { facts.lacks_trace_filter = true; });
      return {};
    }
    sizer_.failed(end - canary.block + 1, fault->suggested_blocks);
    if (sizer_.blocks() > kFewestSearched) continue;
    pause(first);
    return {};
  }
}

}  // namespace penstock::evm
