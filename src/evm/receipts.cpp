#include "evm/receipts.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include <fmt/format.h>

namespace penstock::evm {
namespace {

using Kind = Fault::Kind;

constexpr std::size_t kTargetBytes = std::size_t{8} << 20U;
// A call for each transaction is dear, so a failure that may pass is first waited out.
constexpr int kBlockCallAttempts = 3;

bool belong_to(std::span<const Receipt> receipts, const BlockHeader& block) {
  const auto is_of_block = [&](const EventLog& log) {
    return log.block_hash == block.hash && log.block_number == block.number;
  };
  return std::ranges::all_of(receipts, [&](const Receipt& receipt) {
    return receipt.block_hash == block.hash && receipt.logs.removed == 0 &&
           std::ranges::all_of(receipt.logs.logs, is_of_block);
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

}  // namespace

std::size_t ReceiptFetcher::blocks_at_once() const {
  return std::min(blocks_, node_->endpoint().load().batch_calls);
}

std::unexpected<Error> ReceiptFetcher::failure(const Answer& cause,
                                               const BlockHeader& block) const {
  auto error = node_->error_for(cause, fmt::format("the receipts of block {}", block.number));
  error.error().code = kNoReceipts;
  return error;
}

Result<std::vector<Receipt>> ReceiptFetcher::receipts_in(const Answer& answer,
                                                         const BlockHeader& block,
                                                         std::list<std::string>& bodies) {
  const auto* raw = std::get_if<RawResult>(&answer);
  if (raw == nullptr) return failure(answer, block);
  auto receipts = parser_.parse_receipts(*raw, bodies);
  if (!receipts) {
    return failure(Fault{.message = "the reply is malformed: " + receipts.error()}, block);
  }
  return *std::move(receipts);
}

Result<bool> ReceiptFetcher::complete(const BlockHeader& block, std::vector<Receipt>& receipts,
                                      std::list<std::string>& bodies) {
  if (!belong_to(receipts, block)) return false;
  std::unordered_set<std::string_view> held;
  for (const auto& receipt : receipts) held.insert(receipt.transaction_hash);
  std::vector<std::string_view> missing;
  std::vector<Call> calls;
  for (const auto& hash : block.transactions) {
    if (held.contains(hash)) continue;
    missing.emplace_back(hash);
    calls.push_back(receipt_of_transaction(hash));
  }
  Reply reply = TRY(node_->call(std::move(calls), kMaxBlockReplyBytes, Results::kRaw));
  for (std::size_t i = 0; i < missing.size(); ++i) {
    if (is_not_yet(reply.answers[i])) return false;
    auto found = TRY(receipts_in(reply.answers[i], block, reply.bodies));
    if (found.size() != 1 || found.front().transaction_hash != missing[i]) return false;
    if (!belong_to(found, block)) return false;
    receipts.push_back(std::move(found.front()));
  }
  bodies.splice(bodies.end(), reply.bodies);
  put_in_block_order(receipts, block);
  return true;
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

Result<std::optional<FetchedReceipts>> ReceiptFetcher::fetch(std::span<const BlockHeader> blocks) {
  FetchedReceipts fetched;
  while (node_->endpoint().facts().logs.has_block_receipts) {
    blocks = blocks.first(std::min(blocks.size(), blocks_at_once()));
    std::vector<Call> calls;
    for (const auto& block : blocks) calls.push_back(receipts_of_block(block.number));
    const std::size_t limit = blocks.size() == 1 ? kMaxBlockReplyBytes : kMaxReplyBytes;
    Reply reply = TRY(node_->call(std::move(calls), limit, Results::kRaw));
    const Answer& first = reply.answers.front();
    if (is_not_yet(first)) return std::nullopt;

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
    // A later block that fails is the first of the next fetch, and is dealt with there.
    for (std::size_t i = 0; receipts && TRY(complete(blocks[i], *receipts, fetched.bodies));) {
      fetched.blocks.push_back(*std::move(receipts));
      if (++i == blocks.size()) break;
      receipts = receipts_in(reply.answers[i], blocks[i], reply.bodies);
    }
    if (fetched.blocks.empty()) return std::nullopt;
    fetched.bodies.splice(fetched.bodies.end(), reply.bodies);
    const std::size_t fitting = blocks.size() * kTargetBytes / std::max(reply.bytes, 1UZ);
    blocks_ = std::clamp(fitting, 1UZ, std::max(blocks_, 2 * fetched.blocks.size()));
    return fetched;
  }
  blocks_ = 1;
  if (blocks.front().promises_logs && blocks.front().transactions.empty()) {
    return failure(Fault{.message = "it has logs, but lists no transaction to ask for"},
                   blocks.front());
  }
  if (!TRY(complete(blocks.front(), fetched.blocks.emplace_back(), fetched.bodies))) {
    return std::nullopt;
  }
  return fetched;
}

}  // namespace penstock::evm
