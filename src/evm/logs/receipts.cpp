#include "evm/logs/receipts.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include <fmt/format.h>

#include "evm/logs/fetched_logs.h"

namespace penstock::evm {
namespace {

using Kind = Fault::Kind;

constexpr std::size_t kTargetBytes = std::size_t{8} << 20U;
// A call for each transaction is dear, so a failure that may pass is first waited out.
constexpr int kBlockCallAttempts = 3;
// No node prunes blocks this near its head.
constexpr std::int64_t kNeverPruned = 64;
constexpr int kAttemptsBeforePruned = 3;
constexpr std::size_t kMostRequestsAhead = 2;

bool belong_to(std::span<const Receipt> receipts, const BlockHeader& block) {
  return std::ranges::all_of(receipts, [&](const Receipt& receipt) {
    return receipt.block_hash == block.hash && receipt.logs.removed == 0 &&
           are_of_block(receipt.logs.logs, block);
  });
}

// By hash, since some chains' transaction indexes are not places in the block's list.
void put_in_block_order(std::vector<Receipt>& receipts, const BlockHeader& block) {
  std::unordered_map<std::string_view, std::size_t> places;
  for (const auto& hash : block.transactions) places.emplace(hash, places.size());
  for (const auto& receipt : receipts) places.emplace(receipt.transaction_hash, places.size());
  std::ranges::stable_sort(receipts, {},
                           [&](const Receipt& one) { return places.at(one.transaction_hash); });
  receipts.erase(std::ranges::unique(receipts, {}, &Receipt::transaction_hash).begin(),
                 receipts.end());
}

std::vector<std::string_view> without_receipt(const BlockHeader& block,
                                              std::span<const Receipt> receipts) {
  std::unordered_set<std::string_view> seen;
  for (const auto& receipt : receipts) seen.insert(receipt.transaction_hash);
  std::vector<std::string_view> missing;
  for (const auto& hash : block.transactions) {
    if (seen.insert(hash).second) missing.emplace_back(hash);
  }
  return missing;
}

}  // namespace

bool are_complete(std::span<const Receipt> receipts, const BlockHeader& block) {
  return block.is_hollow ? !receipts.empty() : without_receipt(block, receipts).empty();
}

Result<std::nullopt_t> report_unavailable(RpcClient& node, const BlockHeader& block,
                                          std::string_view what) {
  Endpoint& endpoint = node.endpoint();
  const auto poll = endpoint.upstream().heads.newest();
  const int attempts = endpoint.count(LogMemory::Setback::kBlockUnavailable, block.number);
  // Pruning takes the oldest blocks, so it cannot be the cause where an older one has been served.
  if (attempts >= kAttemptsBeforePruned && poll &&
      poll->head.number - block.number > kNeverPruned &&
      endpoint.facts().record.lowest_served > block.number) {
    const Fault pruned{
        .kind = Kind::kPruned,
        .message = fmt::format("it has the header but no {}, so its history is pruned", what)};
    return node.error_for(pruned, fmt::format("block {}", block.number));
  }
  return node.not_yet(
      fmt::format("has the header of block {} but not its {}: they are late, missing or pruned",
                  block.number, what));
}

std::size_t ReceiptFetcher::blocks_at_once() const {
  return std::min(blocks_, node_->endpoint().load().batch_calls);
}

std::unexpected<Error> ReceiptFetcher::failure(const Answer& cause,
                                               const BlockHeader& block) const {
  auto error = node_->error_for(cause, fmt::format("the receipts of block {}", block.number));
  error.error().kind = Error::Kind::kNoReceipts;
  return error;
}

Result<std::vector<Receipt>> ReceiptFetcher::receipts_in(const Answer& answer,
                                                         const BlockHeader& block,
                                                         std::list<std::string>& bodies) {
  if (is_not_yet(answer)) return std::vector<Receipt>();
  const auto* raw = std::get_if<RawResult>(&answer);
  if (raw == nullptr) return failure(answer, block);
  auto receipts = parser_.parse_receipts(*raw, bodies);
  if (!receipts) {
    return failure(Fault{.message = "the reply is malformed: " + receipts.error()}, block);
  }
  if (!receipts->empty()) {
    node_->endpoint().learn([&](Endpoint::Facts& facts) {
      facts.logs.has_given_receipts = true;
      facts.logs.blocks_without_receipts = 0;
      facts.record.served(block.number);
    });
  }
  return *std::move(receipts);
}

Result<> ReceiptFetcher::add_singly(const BlockHeader& block,
                                    std::span<const std::string_view> transactions,
                                    std::vector<Receipt>& receipts,
                                    std::list<std::string>& bodies) {
  std::vector<Call> calls(std::from_range,
                          transactions | std::views::transform(receipt_of_transaction));
  Reply reply = TRY(node_->call(std::move(calls), kMaxBlockReplyBytes, Results::kRaw));
  bodies.splice(bodies.end(), reply.bodies);
  for (std::size_t i = 0; i < transactions.size(); ++i) {
    auto found = TRY(receipts_in(reply.answers[i], block, bodies));
    if (found.size() == 1 && found.front().transaction_hash == transactions[i] &&
        belong_to(found, block)) {
      receipts.push_back(std::move(found.front()));
    }
  }
  return {};
}

Result<bool> ReceiptFetcher::complete(const BlockHeader& block, std::vector<Receipt>& receipts,
                                      std::list<std::string>& bodies) {
  const auto missing = without_receipt(block, receipts);
  if (receipts.empty() && !missing.empty() && node_->endpoint().facts().logs.has_block_receipts) {
    // A node that has none for the block most likely has none at all, which two calls can show.
    // Either end of a block may be a system transaction, which never has one.
    const std::array ends{missing.front(), missing.back()};
    const auto added =
        add_singly(block, std::span(ends).first(missing.size() > 1 ? 2 : 1), receipts, bodies);
    const bool lacks_method = !added && added.error().kind == Error::Kind::kNoReceipts &&
                              added.error().retry == Retry::kNever;
    if (!lacks_method) TRY(added);
    if (receipts.empty()) return false;
  }
  TRY(add_singly(block, without_receipt(block, receipts), receipts, bodies));
  put_in_block_order(receipts, block);
  return are_complete(receipts, block);
}

Result<> ReceiptFetcher::give_up_on_block_call(const Fault& fault, Error error,
                                               const BlockHeader& block) {
  if (fault.kind == Kind::kTooWide) return {};
  if (fault.kind != Kind::kDisabled && error.retry == Retry::kNever) {
    return std::unexpected(std::move(error));
  }
  bool gives_up = true;
  node_->endpoint().learn([&](Endpoint::Facts& facts) {
    if (fault.kind == Kind::kDisabled) {
      facts.logs.has_block_receipts = false;
    } else {
      const int failures = facts.logs.count(LogMemory::Setback::kReceiptsFailed, block.number);
      gives_up = failures >= kBlockCallAttempts;
    }
  });
  if (gives_up) return {};
  return std::unexpected(std::move(error));
}

Result<ReceiptFetcher::Request> ReceiptFetcher::start(std::span<const BlockHeader> blocks) {
  blocks = blocks.first(std::min(blocks.size(), blocks_at_once()));
  std::vector hashes(std::from_range, blocks | std::views::transform(&BlockHeader::hash));
  if (const auto ahead = std::ranges::find(ahead_, hashes, &Request::hashes);
      ahead != ahead_.end()) {
    Request request = std::move(*ahead);
    ahead_.erase(ahead);
    return request;
  }
  std::vector<Call> calls;
  for (const auto& block : blocks) calls.push_back(receipts_of_block(block.number));
  const std::size_t limit = blocks.size() == 1 ? kMaxBlockReplyBytes : kMaxReplyBytes;
  auto exchange = TRY(node_->start(std::move(calls), limit, Results::kRaw));
  return Request{std::move(hashes), std::move(exchange)};
}

Result<> ReceiptFetcher::request_ahead(std::span<const BlockHeader> blocks) {
  // An earlier answer for these blocks may be stale.
  std::erase_if(ahead_,
                [&](const Request& one) { return one.hashes.front() == blocks.front().hash; });
  if (ahead_.size() == kMostRequestsAhead) ahead_.pop_front();
  if (node_->endpoint().facts().logs.has_block_receipts) ahead_.push_back(TRY(start(blocks)));
  return {};
}

Result<std::optional<FetchedReceipts>> ReceiptFetcher::fetch_by_block(
    std::span<const BlockHeader> blocks) {
  while (node_->endpoint().facts().logs.has_block_receipts) {
    Request request = TRY(start(blocks));
    blocks = blocks.first(request.hashes.size());
    Reply reply = TRY(node_->finish(std::move(request.exchange)));
    const Answer& first = reply.answers.front();
    auto receipts = receipts_in(first, blocks.front(), reply.bodies);
    if (!receipts && blocks.size() > 1) {
      blocks_ = 1;
      continue;
    }
    if (!receipts) {
      const auto* fault = std::get_if<Fault>(&first);
      TRY(give_up_on_block_call(fault != nullptr ? *fault : Fault{}, std::move(receipts).error(),
                                blocks.front()));
      break;
    }
    if (!belong_to(*receipts, blocks.front())) {
      return node_->not_yet(
          fmt::format("gives the receipts of another block for block {}", blocks.front().number));
    }
    FetchedReceipts fetched;
    // A later block that fails is the first of the next fetch, and is dealt with there.
    for (std::size_t i = 0; receipts && belong_to(*receipts, blocks[i]);) {
      put_in_block_order(*receipts, blocks[i]);
      fetched.blocks.push_back(*std::move(receipts));
      if (++i == blocks.size()) break;
      receipts = receipts_in(reply.answers[i], blocks[i], reply.bodies);
    }
    fetched.bodies = std::move(reply.bodies);
    const std::size_t fitting = blocks.size() * kTargetBytes / std::max(reply.bytes, 1UZ);
    blocks_ = std::clamp(fitting, 1UZ, std::max(blocks_, 2 * fetched.blocks.size()));
    return fetched;
  }
  blocks_ = 1;
  return FetchedReceipts{.blocks = std::vector<std::vector<Receipt>>(1)};
}

Result<std::optional<FetchedReceipts>> ReceiptFetcher::fetch(std::span<const BlockHeader> blocks) {
  auto fetched = TRY(fetch_by_block(blocks));
  if (!fetched) return std::nullopt;
  std::size_t done = 0;
  while (done < fetched->blocks.size() &&
         TRY(complete(blocks[done], fetched->blocks[done], fetched->bodies))) {
    ++done;
  }
  if (done == 0) return TRY(report_unavailable(*node_, blocks.front(), "receipts"));
  fetched->blocks.resize(done);
  return fetched;
}

}  // namespace penstock::evm
