#include "evm/logs/checks/whole_blocks.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include <fmt/format.h>
#include <re2/re2.h>

#include "evm/logs/bloom.h"
#include "evm/logs/fetched_logs.h"
#include "evm/logs/log_answers.h"
#include "evm/rpc/track_record.h"

namespace penstock::evm {
namespace {

using Setback = LogMemory::Setback;

// Receipts are waited for this many times, some seconds in all.
constexpr int kAttemptsAtLateReceipts = 12;
// After this many blocks without, a node that has never given receipts is asked for logs first.
constexpr int kBlocksWithoutReceipts = 4;
// And it is asked for them again after this many.
constexpr int kBlocksBetweenRetries = 64;
constexpr std::size_t kMostSystemTransactions = 2;
constexpr int kAttemptsAtManyReceipts = 60;

std::vector<EventLog> logs_of(std::span<const Receipt> receipts) {
  std::vector<EventLog> logs;
  for (const Receipt& receipt : receipts) logs.append_range(receipt.logs.logs);
  return logs;
}

bool is_refusal(const Error& error) {
  return error.kind == Error::Kind::kNoReceipts || error.kind == Error::Kind::kRefused;
}

// Some nodes give a new block's receipts before they have stored its logs.
bool lack_their_logs(const BlockHeader& block, std::span<const Receipt> receipts) {
  static const RE2 has_bloom(R"("logsBloom"\s*:\s*"0x0*[1-9a-fA-F])");
  return block.promises_logs() &&
         std::ranges::all_of(receipts, [](const auto& one) { return one.logs.logs.empty(); }) &&
         std::ranges::any_of(
             receipts, [](const auto& one) { return RE2::PartialMatch(one.json, has_bloom); });
}

// Whether each transaction of the block has a receipt or a log.
bool covers_transactions(const BlockHeader& block, std::span<const Receipt> receipts,
                         std::span<const EventLog> logs) {
  std::unordered_set<std::string_view> seen;
  for (const Receipt& receipt : receipts) seen.insert(receipt.transaction_hash);
  for (const EventLog& log : logs) seen.insert(log.transaction_hash);
  return std::ranges::all_of(block.transactions,
                             [&](const auto& one) { return seen.contains(one); });
}

}  // namespace

std::size_t WholeBlocks::bytes() const {
  return std::ranges::fold_left(bodies | std::views::transform(&std::string::size), 0UZ,
                                std::plus{});
}

bool WholeBlockFetcher::is_worth_asking_for_receipts() const {
  const LogMemory memory = node_->endpoint().facts().logs;
  return memory.has_given_receipts || memory.blocks_without_receipts < kBlocksWithoutReceipts ||
         memory.blocks_without_receipts % kBlocksBetweenRetries == 0;
}

// The node has just answered for the block's logs, so this is no outage. On some plans a block's
// receipts cost more than the rate limit ever allows.
bool WholeBlockFetcher::gives_up_on_receipts(const Error& error, const BlockHeader& block,
                                             Rigour rigour) {
  if (rigour != Rigour::kNewBlock || error.retry != Retry::kBackoff ||
      node_->endpoint().count(Setback::kReceiptsFailed, block.number) < 2) {
    return false;
  }
  node_->endpoint().learn([](Endpoint::Facts& facts) {
    facts.logs.has_given_receipts = false;
    facts.logs.blocks_without_receipts = kBlocksWithoutReceipts;
  });
  return true;
}

Result<> WholeBlockFetcher::request_ahead(std::span<const BlockHeader> blocks) {
  if (blocks.empty() || !is_worth_asking_for_receipts()) return {};
  return receipts_.request_ahead(blocks);
}

Result<WholeBlockFetcher::Logs> WholeBlockFetcher::ask_without_filter(
    const BlockHeader& block, std::list<std::string>& bodies) {
  Reply reply =
      TRY(node_->call_if_allowed({logs_of_block({}, block, AskBy::kNumber)}, kMaxBlockReplyBytes));
  if (is_not_yet(reply.answers.front())) return std::vector<EventLog>();
  auto* list = std::get_if<LogList>(&reply.answers.front());
  if (list == nullptr) return std::nullopt;
  if (!are_of_block(list->logs, block)) return std::vector<EventLog>();
  bodies.splice(bodies.end(), reply.bodies);
  put_in_order(list->logs);
  node_->endpoint().learn([&](Endpoint::Facts& facts) {
    facts.logs.refuses_unfiltered_logs = false;
    if (!looks_like_a_cap(list->logs.size())) facts.record.answered(list->logs.size());
  });
  return std::move(list->logs);
}

// Some chains' blooms have more bits than their logs account for. There, it must do that each
// transaction has a log, and that an answer which may be cut has all those of the last one.
Result<bool> WholeBlockFetcher::has_each_transaction(const BlockHeader& block,
                                                     std::span<const EventLog> answered,
                                                     const TrackRecord& record,
                                                     std::list<std::string>& bodies) {
  if (block.transactions.empty() || is_sparse(block.bloom) ||
      !covers_transactions(block, {}, answered)) {
    return false;
  }
  if (answered.size() < kLowestCap || !record.may_be_cut(answered.size())) return true;
  const BlockHeader last{
      .number = block.number, .hash = block.hash, .transactions = {block.transactions.back()}};
  std::vector<Receipt> receipt;
  const auto found = receipts_.complete(last, receipt, bodies);
  if (!found && !is_refusal(found.error())) return std::unexpected(found.error());
  return !lacks_any_of(answered, logs_of(receipt));
}

// Gives nothing if the logs cannot be had yet.
Result<WholeBlockFetcher::Logs> WholeBlockFetcher::make_up_for(Shortfall shortfall) {
  auto& [block, rigour, receipts, whole, refusal] = shortfall;
  Endpoint& endpoint = node_->endpoint();
  const Endpoint::Facts known = endpoint.facts();
  const LogMemory& memory = known.logs;
  const TrackRecord& record = known.record;
  const int attempts = endpoint.count(Setback::kReceiptsLate, block.number);
  const bool has_waited = attempts > kAttemptsAtLateReceipts;
  const bool is_due_receipts = memory.has_given_receipts && memory.has_block_receipts && !refusal &&
                               (block.promises_logs() || !memory.has_system_blocks);
  if (rigour == Rigour::kNewBlock && is_due_receipts && receipts.empty() && !has_waited) {
    return node_->not_yet(
        fmt::format("has the header of block {} but not yet its receipts", block.number));
  }
  if (has_waited && !block.promises_logs()) {
    endpoint.learn([](Endpoint::Facts& facts) { facts.logs.has_system_blocks = true; });
  }
  // The next block does not wait for what this node has stopped giving.
  const bool has_waited_in_vain = has_waited && block.promises_logs() && receipts.empty();

  // A call for each transaction is dear, so it comes last where logs may do.
  Logs answered;
  if (rigour != Rigour::kReceipts) answered = TRY(ask_without_filter(block, whole.bodies));
  const auto all_logs = [&] {
    std::vector<EventLog> logs = logs_of(receipts);
    if (answered) add_missing_logs(logs, *answered);
    return logs;
  };
  const auto explains_bloom = [&] {
    if (!answered || !explains(keccak_, all_logs(), block.bloom)) return false;
    if (block.promises_logs()) endpoint.learn([](auto& facts) { facts.logs.loose_blooms = 0; });
    return true;
  };
  const auto may_be_cut = [&] {
    return answered && looks_like_a_cap(answered->size()) && record.may_be_cut(answered->size());
  };
  bool seems_whole = !record.is_watched() && !may_be_cut() && answered;
  if (seems_whole && !explains_bloom()) {
    seems_whole = TRY(has_each_transaction(block, *answered, record, whole.bodies));
  }
  if (seems_whole) {
    if (has_waited_in_vain)
      endpoint.learn([](auto& facts) { facts.logs.has_given_receipts = false; });
    return all_logs();
  }

  auto is_complete = receipts_.complete(block, receipts, whole.bodies);
  if (is_complete && lack_their_logs(block, receipts)) {
    receipts.clear();
    is_complete = false;
  }
  if (is_complete.value_or(false)) {
    // Once, the node may just have caught up between the two calls.
    endpoint.learn([&](auto& facts) {
      if (has_waited_in_vain && ++facts.logs.vain_waits > 1) facts.logs.has_block_receipts = false;
    });
    return all_logs();
  }
  if (!is_complete && (rigour == Rigour::kReceipts || !is_refusal(is_complete.error()))) {
    return std::unexpected(is_complete.error());
  }
  if (!is_complete) refusal = is_complete.error();
  if (rigour == Rigour::kReceipts) answered = TRY(ask_without_filter(block, whole.bodies));

  std::vector<EventLog> logs = all_logs();
  // Some receipts show that the node has run the block: the rest are of system transactions.
  const bool has_run = !receipts.empty() || !block.promises_logs();
  if (has_run && covers_transactions(block, receipts, logs)) return logs;
  if (rigour == Rigour::kReceipts) {
    if (!receipts.empty() && !may_be_cut() && explains_bloom()) return logs;
    return TRY(report_unavailable(*node_, block, "receipts"));
  }

  // From here on, waiting for receipts is the right thing unless none will come.
  const bool is_refused = refusal && refusal->retry == Retry::kNever;
  const bool is_hopeless =
      is_refused || (!memory.has_given_receipts && (has_waited || memory.never_gives_receipts));
  const bool is_enough = is_hopeless || rigour == Rigour::kSecondOpinion;
  if (is_hopeless) endpoint.learn([](auto& facts) { facts.logs.never_gives_receipts = true; });
  if ((!may_be_cut() || (is_enough && !record.is_watched())) && explains_bloom()) return logs;
  const bool has_tried = rigour == Rigour::kSecondOpinion || attempts >= kAttempts;
  // Receipts may also come one by one, so any that are missing are waited for, and many for longer.
  const bool lacks_few = receipts.size() + kMostSystemTransactions >= block.transactions.size();
  const bool is_loose = memory.loose_blooms >= kAttempts;
  const bool has_waited_enough =
      is_enough
          ? has_tried || is_loose
          : has_run && (lacks_few ? has_waited || is_loose : attempts > kAttemptsAtManyReceipts);
  if (answered && !logs.empty() && !may_be_cut() && has_waited_enough) {
    if (rigour != Rigour::kSecondOpinion && !is_loose)
      endpoint.learn([](auto& facts) { ++facts.logs.loose_blooms; });
    return logs;
  }
  if (!answered && is_enough && rigour != Rigour::kOnlySource &&
      (has_tried || memory.refuses_unfiltered_logs)) {
    endpoint.learn(
        [&](auto& facts) { facts.logs.refuses_unfiltered_logs |= attempts >= kAttempts; });
    whole.is_proven = false;
    return logs;
  }
  if (!answered && refusal && rigour == Rigour::kOnlySource)
    return std::unexpected(*std::move(refusal));
  return TRY(report_unavailable(*node_, block, "logs or receipts"));
}

Result<std::optional<WholeBlocks>> WholeBlockFetcher::fetch(std::span<const BlockHeader> blocks,
                                                            Rigour rigour) {
  FetchedReceipts fetched{.blocks = std::vector<std::vector<Receipt>>(1)};
  std::optional<Error> refusal;
  if (rigour >= Rigour::kOnlySource || is_worth_asking_for_receipts()) {
    auto given = receipts_.fetch_by_block(blocks);
    if (!given && (rigour == Rigour::kReceipts || !is_refusal(given.error())) &&
        !gives_up_on_receipts(given.error(), blocks.front(), rigour)) {
      return std::unexpected(std::move(given).error());
    }
    if (given && !*given) return std::nullopt;
    if (!given) refusal = given.error();
    if (given) fetched = **std::move(given);
  }

  WholeBlocks whole{.bodies = std::move(fetched.bodies)};
  for (auto [block, receipts] : std::views::zip(blocks, fetched.blocks)) {
    if (lack_their_logs(block, receipts)) receipts.clear();
    auto logs = are_complete(receipts, block)
                    ? logs_of(receipts)
                    : make_up_for({block, rigour, receipts, whole, refusal});
    // A later block that fails is the first of the next fetch, and is dealt with there.
    if (!whole.logs.empty() && !logs.value_or(std::nullopt)) break;
    if (!logs) return std::unexpected(std::move(logs).error());
    if (!*logs) return std::nullopt;
    whole.logs.push_back(**std::move(logs));
  }
  node_->endpoint().learn([](Endpoint::Facts& facts) {
    if (!facts.logs.has_given_receipts) ++facts.logs.blocks_without_receipts;
  });
  return whole;
}

}  // namespace penstock::evm
