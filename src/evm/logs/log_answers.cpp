#include "evm/logs/log_answers.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include <fmt/format.h>

#include "evm/logs/state_sync.h"

namespace penstock::evm {
namespace {

using Setback = LogMemory::Setback;

// Behind a balancer, one call's logs may have timestamps and another's not. Repeats must be equal.
void share_timestamps(std::span<EventLog> logs) {
  if (!std::ranges::contains(logs, 0, &EventLog::block_timestamp)) return;
  std::unordered_map<std::string_view, std::int64_t> known;
  for (const auto& log : logs) {
    if (log.block_timestamp != 0) known.emplace(log.block_hash, log.block_timestamp);
  }
  if (known.empty()) return;
  for (auto& log : logs) log.block_timestamp = known[log.block_hash];
}

}  // namespace

std::size_t reply_limit(BlockSpan blocks) {
  return blocks.size() == 1 ? kMaxBlockReplyBytes : kMaxReplyBytes;
}

std::unexpected<Error> error_for_logs(const RpcClient& node, const Answer& answer,
                                      BlockSpan asked) {
  return node.error_for(answer, asked.size() == 1 ? fmt::format("the logs of block {}", asked.first)
                                                  : fmt::format("the logs of blocks {} to {}",
                                                                asked.first, asked.last));
}

const Answer* first_failure(std::span<const Answer> answers) {
  const auto found = std::ranges::find_if(
      answers, [](const Answer& answer) { return !std::holds_alternative<LogList>(answer); });
  return found == answers.end() ? nullptr : &*found;
}

bool take_null_as_empty(RpcClient& node, std::span<Answer> answers, std::int64_t block) {
  const auto is_null = [](const Answer& one) { return std::holds_alternative<NullResult>(one); };
  if (std::ranges::none_of(answers, is_null)) return false;
  const bool is_known = node.endpoint().facts().logs.null_is_empty;
  if (!is_known && node.endpoint().count(Setback::kLogsNull, block) < kAttempts) return false;
  std::ranges::replace_if(answers, is_null, LogList{});
  return !is_known;
}

void warn_of_receipts(RpcClient& node, std::string_view cause) {
  Upstream& upstream = node.endpoint().upstream();
  if (const unsigned times = ++upstream.detours; std::has_single_bit(times)) {
    upstream.log.warn("{}; reading receipts instead, which costs more (times so far: {})", cause,
                      times);
  }
}

void distrust(RpcClient& node, BlockSpan blocks, std::string_view cause) {
  node.endpoint().learn([&](Endpoint::Facts& facts) { facts.logs.distrust(blocks); });
  warn_of_receipts(node, cause);
}

Result<Remedy> remedy_for(RpcClient& node, LogSizer& sizer, const Answer& answer, BlockSpan asked) {
  Error error = error_for_logs(node, answer, asked).error();
  const auto* fault = std::get_if<Fault>(&answer);
  if (is_fault(answer, Fault::Kind::kDisabled)) {
    // The first refusal gives any other endpoint its turn.
    int refusals = 0;
    node.endpoint().learn([&](auto& facts) { refusals = ++facts.logs.get_logs_refusals; });
    if (refusals == 1) return std::unexpected(std::move(error));
    distrust(node, asked, error.message);
    return Remedy::kUseReceipts;
  }
  if (fault == nullptr || error.retry == Retry::kNever) return std::unexpected(std::move(error));
  if (sizer.shrink_after(*fault, asked.size())) return Remedy::kAskAgain;
  if (asked.size() == 1 &&
      (fault->kind == Fault::Kind::kTooWide ||
       node.endpoint().count(Setback::kLogsFailed, asked.first) >= kAttempts)) {
    return Remedy::kRescueBlock;
  }
  return std::unexpected(std::move(error));
}

Result<std::optional<std::int64_t>> sort_out(RpcClient& node, const LogQuery& query,
                                             BlockSpan blocks, FetchedLogs& fetched) {
  auto& logs = fetched.logs;
  if (!std::ranges::all_of(logs, [&](const auto& log) { return blocks.holds(log.block_number); })) {
    return blocks.first;
  }
  const auto is_whole = [&](std::int64_t block) { return query.wants_every_log_of(block); };
  if (const auto block = TRY(number_state_sync_logs(node, logs, is_whole))) return block;
  std::erase_if(logs, [&](const EventLog& log) { return !query.allows(log); });
  share_timestamps(logs);
  put_in_order(logs);
  const auto mixed = std::ranges::adjacent_find(logs, [](const auto& left, const auto& right) {
    return left.block_number == right.block_number && left.block_hash != right.block_hash;
  });
  if (mixed != logs.end()) return mixed->block_number;

  const bool checks_places = node.endpoint().facts().logs.indexes_follow_list;
  for (const auto& header : fetched.headers) {
    if (!stamp_logs(logs, header) ||
        (checks_places && has_misplaced_log(logs_in(logs, header.number), header))) {
      return header.number;
    }
  }
  return std::nullopt;
}

}  // namespace penstock::evm
