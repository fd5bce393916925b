#include "evm/logs/checks/log_sampler.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "evm/logs/checks/canaries.h"
#include "evm/logs/checks/log_numbering.h"
#include "evm/logs/fetched_logs.h"
#include "evm/logs/log_answers.h"

namespace penstock::evm {
namespace {

// For each transaction, until replies have shown better: about what mainnet's blocks take.
constexpr double kFirstProbeBytes = 1000;
constexpr double kFirstReceiptBytes = 4000;
constexpr double kHeaderBytes = 1600;
constexpr double kListedHashBytes = 70;
constexpr std::size_t kMostEvents = 8;
constexpr std::size_t kLogsOfLargeBlock = 100;
constexpr int kLogsOfBusyContract = 6;
constexpr double kContractShare = 0.1;  // The most of a block's logs that it may have.
constexpr double kMostUnclearShare = 0.5;
constexpr std::size_t kMostSearchBytes = std::size_t{512} << 10U;

double transactions_in(const BlockHeader& block) {
  return static_cast<double>(std::max(block.transactions.size(), 1UZ));
}

LogFilter events_of(std::span<const LogFilter> filters) {
  std::set<std::string> events;
  for (const LogFilter& filter : filters) {
    if (filter.topics.empty() || filter.topics.front().empty()) return {};
    events.insert_range(filter.topics.front());
  }
  if (events.empty() || events.size() > kMostEvents) return {};
  return {.topics = {std::vector(std::from_range, events)}};
}

}  // namespace

LogSampler::LogSampler(RpcClient& node, const LogQuery& query, WholeBlockFetcher& whole,
                       Keccak keccak)
    : node_(&node),
      query_(&query),
      whole_(&whole),
      keccak_(std::move(keccak)),
      by_event_(events_of(query.filters())),
      probe_bytes_(kFirstProbeBytes),
      receipt_bytes_(kFirstReceiptBytes) {
  if (!by_event_.topics.empty()) has_event_.emplace(keccak_, std::span(&by_event_, 1));
}

bool LogSampler::may_match(const BlockHeader& block) {
  if (!wanted_) wanted_.emplace(keccak_, query_->filters());
  return wanted_->may_match(block);
}

Cost LogSampler::cost_of_header(const BlockHeader& like) {
  return {1, kHeaderBytes + (transactions_in(like) * kListedHashBytes)};
}

Cost LogSampler::cost_of_probe(const BlockHeader& like) const {
  if (needs_contract_) return (cost_of_header(like) += cost_of_receipts(like)) += {1, 0};
  return cost_of_header(like) += {1, transactions_in(like) * probe_bytes_};
}

std::optional<Cost> LogSampler::cost_of_screening(const BlockHeader& like) const {
  if (!like.promises_logs() || needs_contract_ || unclear_share_ > kMostUnclearShare)
    return std::nullopt;
  const double share = by_contract_ ? kContractShare : 1;
  return Cost{1, transactions_in(like) * probe_bytes_ * share} +=
         cost_of_probe(like) * unclear_share_;
}

Cost LogSampler::cost_of_receipts(const BlockHeader& like) const {
  return {1, transactions_in(like) * receipt_bytes_};
}

const LogFilter& LogSampler::probe_for(const BlockHeader& block) const {
  static const LogFilter everything;
  return has_event_ && block.promises_logs() && has_event_->may_match(block) ? by_event_
                                                                             : everything;
}

void LogSampler::caught(bool is_hole) {
  node_->endpoint().learn([&](Endpoint::Facts& facts) { facts.record.caught(is_hole); });
}

bool LogSampler::lacks_wanted(std::span<const EventLog> answered,
                              std::span<const EventLog> found) const {
  const auto is_wanted = [&](const EventLog& log) { return query_->allows(log); };
  std::vector wanted(std::from_range, found | std::views::filter(is_wanted));
  put_in_order(wanted);
  return lacks_any_of(answered, wanted);
}

void LogSampler::choose_contract(std::span<const EventLog> logs) {
  if (logs.size() < kLogsOfLargeBlock) return;
  std::map<std::string, int> counts;
  for (const EventLog& log : logs) {
    if (!has_event_ || by_event_.allows(log)) ++counts[std::string(log.address)];
  }
  std::erase_if(counts, [](const auto& one) { return one.second < kLogsOfBusyContract; });
  if (counts.empty()) return;
  // One that was busy before too is unlikely to be having a burst.
  const auto& [address, count] = *std::ranges::min_element(counts, {}, [&](const auto& one) {
    return std::pair(!busy_contracts_.contains(one.first), one.second);
  });
  busy_contracts_ = {std::from_range, counts | std::views::keys};
  by_contract_.reset();
  if (count <= kContractShare * static_cast<double>(logs.size())) {
    by_contract_ = LogFilter{.addresses = {address},
                             .topics = has_event_ ? by_event_.topics : LogFilter().topics};
  }
}

// Some providers answer only calls that name a contract.
Result<bool> LogSampler::serves(const EventLog& log) {
  const LogFilter filter{.addresses = {std::string(log.address)}};
  const Reply reply = TRY(ask({logs_in_range(filter, log.block_number, log.block_number)}));
  const auto* list = std::get_if<LogList>(&reply.answers.front());
  needs_contract_ = list != nullptr;
  return list == nullptr || !list->logs.empty();
}

bool LogSampler::agrees(const BlockHeader& block, std::span<const EventLog> answered,
                        std::span<const EventLog> whole) {
  const auto own = logs_in(answered, block.number);
  learn_numbering(*node_, own, whole);
  if (!lacks_wanted(own, whole)) return true;
  caught(/*is_hole=*/true);
  return false;
}

Result<bool> LogSampler::passes_by_receipts(const BlockHeader& block,
                                            std::span<const EventLog> answered,
                                            const LogFilter* filter, bool was_refused) {
  auto whole = TRY(whole_->fetch({&block, 1}, Rigour::kSecondOpinion));
  const auto bytes = static_cast<double>(whole ? whole->bytes() : 0);
  node_->endpoint().spend({1, bytes});
  const auto escaped_probe = [&](const EventLog& log) { return filter->allows(log); };
  if (filter != nullptr &&
      (!whole || !whole->is_proven || std::ranges::any_of(whole->logs.front(), escaped_probe))) {
    caught(/*is_hole=*/true);
    return false;
  }
  if (!whole) return false;  // As after a reorg, which is no fault of the node.
  if (filter == &by_event_) has_event_.reset();
  if (whole->is_proven) receipt_bytes_ = bytes / transactions_in(block);
  std::vector<EventLog>& logs = whole->logs.front();
  put_in_order(logs);
  if (was_refused && !logs.empty() && !TRY(serves(logs.front()))) {
    caught(/*is_hole=*/true);
    return false;
  }
  choose_contract(logs);
  choose_canary(node_->endpoint(), logs);
  return agrees(block, answered, logs);
}

Result<LogSampler::Finding> LogSampler::read_receipts(std::span<const BlockHeader> blocks,
                                                      std::span<const EventLog> answered) {
  for (const BlockHeader& block : blocks) {
    if (!block.is_empty() && !TRY(passes_by_receipts(block, answered, nullptr))) {
      return Finding{.lacking = block.number};
    }
  }
  return Finding{};
}

Result<Reply> LogSampler::ask(std::vector<Call> calls, std::size_t max_bytes) {
  Reply reply = TRY(node_->call_if_allowed(std::move(calls), max_bytes));
  node_->endpoint().spend(cost_of(reply));
  return reply;
}

void LogSampler::note_served(std::span<const EventLog> logs, Finding& finding) {
  const std::int64_t block = logs.front().block_number;
  node_->endpoint().learn([&](Endpoint::Facts& facts) { facts.record.served(block); });
  choose_contract(logs);
  choose_canary(node_->endpoint(), logs);
  if (finding.served && finding.served->block > block) return;
  finding.served = {.block = block, .hash = std::string(logs.front().block_hash)};
}

Result<> LogSampler::request_receipts(const EventLog& of_block) {
  const BlockHeader block{.number = of_block.block_number,
                          .hash = std::string(of_block.block_hash)};
  return whole_->request_ahead({&block, 1});
}

Result<LogSampler::Screening> LogSampler::begin_screening(std::vector<std::int64_t> blocks,
                                                          const BlockHeader& like) {
  LogFilter filter = by_contract_.value_or(has_event_ ? by_event_ : LogFilter());
  std::vector<Call> calls;
  calls.reserve(blocks.size());
  for (const std::int64_t block : blocks) calls.push_back(logs_in_range(filter, block, block));
  const Cost estimate =
      cost_of_screening(like).value_or(Cost{}) * static_cast<double>(calls.size());
  node_->endpoint().spend(estimate);
  return Screening{std::move(blocks), std::move(filter), estimate,
                   TRY(node_->start(std::move(calls), kMaxBlockReplyBytes))};
}

Result<LogSampler::Finding> LogSampler::screen(Screening screening,
                                               std::span<const EventLog> answered) {
  Finding finding;
  silent_.clear();
  const std::vector<std::int64_t>& blocks = screening.blocks;
  if (blocks.empty()) return finding;
  screening_ = std::move(screening.filter);
  const Reply reply = TRY(node_->finish_if_allowed(std::move(screening.exchange)));
  node_->endpoint().spend(cost_of(reply) - screening.estimate);
  for (const auto& [block, answer] : std::views::zip(blocks, reply.answers)) {
    const auto* list = std::get_if<LogList>(&answer);
    const auto is_of_block = [&](const EventLog& log) { return log.block_number == block; };
    if (list == nullptr || list->logs.empty() || !std::ranges::all_of(list->logs, is_of_block)) {
      finding.unclear.push_back(block);
      if (list != nullptr && list->logs.empty()) silent_.insert(block);
    } else if (lacks_wanted(logs_in(answered, block), list->logs)) {
      caught(/*is_hole=*/false);
      return Finding{.lacking = block};
    } else {
      note_served(list->logs, finding);
    }
  }
  const double share =
      static_cast<double>(finding.unclear.size()) / static_cast<double>(blocks.size());
  unclear_share_ += (share - unclear_share_) / 4;
  return finding;
}

Result<LogSampler::Finding> LogSampler::search(std::span<const BlockSpan> spans,
                                               std::span<const EventLog> answered) {
  std::vector<Call> calls;
  for (const BlockSpan& span : spans) calls.push_back(logs_in_range({}, span.first, span.last));
  Reply reply = TRY(ask(std::move(calls), kMostSearchBytes));
  Finding finding;
  for (auto [span, answer] : std::views::zip(spans, reply.answers)) {
    auto* list = std::get_if<LogList>(&answer);
    if (list == nullptr) finding.unclear.push_back(span.first);
    if (list == nullptr || list->logs.empty()) continue;
    std::vector<EventLog>& logs = list->logs;
    put_in_order(logs);
    if (!span.holds(logs.front().block_number) || !span.holds(logs.back().block_number) ||
        lacks_wanted(answered, logs)) {
      caught(/*is_hole=*/false);
      return Finding{.lacking = span.first};
    }
    note_served(logs_in(logs, logs.front().block_number), finding);
    note_served(logs_in(logs, logs.back().block_number), finding);
  }
  return finding;
}

Result<LogSampler::Finding> LogSampler::probe(std::span<const BlockHeader> blocks,
                                              std::span<const EventLog> answered, AskBy by) {
  std::vector<std::pair<const BlockHeader*, const LogFilter*>> probes;
  std::vector<Call> calls;
  double transactions = 0;
  for (const BlockHeader& block : blocks) {
    if (block.is_empty()) continue;
    probes.emplace_back(&block, &probe_for(block));
    calls.push_back(logs_of_block(*probes.back().second, block, by));
    transactions += transactions_in(block);
  }
  if (calls.empty()) return Finding{};
  Reply reply{.answers = std::vector<Answer>(calls.size(), Fault{})};
  if (!needs_contract_ || by == AskBy::kHash) reply = TRY(ask(std::move(calls)));
  if (first_failure(reply.answers) == nullptr) {
    probe_bytes_ = static_cast<double>(reply.bytes) / transactions;
  }

  Finding finding;
  for (const auto& [probed, answer] : std::views::zip(probes, reply.answers)) {
    const auto& [block, filter] = probed;
    const auto own = logs_in(answered, block->number);
    const auto* list = std::get_if<LogList>(&answer);
    const bool has_logs = list != nullptr && !list->logs.empty();
    if (has_logs && are_of_block(list->logs, *block)) choose_canary(node_->endpoint(), list->logs);
    if (has_logs && (!are_of_block(list->logs, *block) || lacks_wanted(own, list->logs))) {
      caught(/*is_hole=*/false);
      return Finding{.lacking = block->number};
    }
    const auto escaped_screening = [&](const EventLog& log) { return screening_.allows(log); };
    if (has_logs && silent_.erase(block->number) > 0 &&
        std::ranges::any_of(list->logs, escaped_screening)) {
      caught(/*is_hole=*/true);
      return Finding{.lacking = block->number};
    }
    const bool is_refused = std::holds_alternative<Fault>(answer);
    const bool is_silent = !has_logs && !is_refused && block->promises_logs();
    const bool is_suspect = own.empty() && (is_refused || is_sparse(block->bloom)) &&
                            (needs_contract_ || may_match(*block)) &&
                            (!is_refused || node_->endpoint().facts().record.allowance().covers(
                                                cost_of_receipts(*block)));
    if ((is_silent || is_suspect) &&
        !TRY(passes_by_receipts(*block, answered, is_silent ? filter : nullptr, is_refused))) {
      return Finding{.lacking = block->number};
    }
    if (has_logs) note_served(list->logs, finding);
  }
  return finding;
}

}  // namespace penstock::evm
