#include "evm/log_fetcher.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <ranges>
#include <unordered_map>

#include <fmt/format.h>

#include "evm/state_sync.h"

namespace penstock::evm {
namespace {

using Setback = LogMemory::Setback;

// Some providers word a passing overload like a lasting fault, so once is not the last word.
constexpr int kAttempts = 3;

std::size_t reply_limit(BlockSpan blocks) {
  return blocks.size() == 1 ? kMaxBlockReplyBytes : kMaxReplyBytes;
}

std::string describe_logs(BlockSpan blocks) {
  return blocks.size() == 1 ? fmt::format("the logs of block {}", blocks.first)
                            : fmt::format("the logs of blocks {} to {}", blocks.first, blocks.last);
}

bool is_refusal(const Answer& answer) {
  const auto* fault = std::get_if<Fault>(&answer);
  return fault != nullptr && fault->kind == Fault::Kind::kTooWide;
}

const Answer* first_failure(std::span<const Answer> answers) {
  const auto found = std::ranges::find_if(
      answers, [](const Answer& answer) { return !std::holds_alternative<LogList>(answer); });
  return found == answers.end() ? nullptr : &*found;
}

// Nothing but removed logs means that the node has orphaned the block, which may yet come back.
bool is_of_block(const LogList& list, const BlockHeader& block) {
  if (list.logs.empty()) return list.removed == 0;
  return std::ranges::all_of(list.logs, [&](const EventLog& log) {
    return log.block_hash == block.hash && log.block_number == block.number;
  });
}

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

LogFetcher::LogFetcher(RpcClient& node, const LogTable& table)
    : node_(&node),
      table_(&table),
      sizer_(node.endpoint(), table.filters),
      audit_(node),
      receipts_(node) {}

int LogFetcher::count(Setback setback, std::int64_t block) {
  int times = 0;
  node_->endpoint().learn(
      [&](Endpoint::Facts& facts) { times = facts.logs.count(setback, block); });
  return times;
}

BlockSpan LogFetcher::receipts_only() const {
  if (table_->from_receipts) return {0, std::numeric_limits<std::int64_t>::max() - 1};
  return node_->endpoint().facts().logs.distrusted;
}

bool LogFetcher::needs_receipts(std::int64_t block) const {
  return sizer_.query().wants(block) && receipts_only().holds(block);
}

LogFetcher::Fetched LogFetcher::accept(FetchedLogs fetched, std::int64_t first, Origin origin) {
  const LogQuery& query = sizer_.query();
  auto& logs = fetched.logs;
  const BlockSpan blocks{first, fetched.headers.back().number};
  if (!std::ranges::all_of(logs, [&](const auto& log) { return blocks.holds(log.block_number); })) {
    return node_->error_for(Fault{.message = "the reply holds logs of other blocks"},
                            describe_logs(blocks));
  }
  const auto doubt = [&](std::int64_t block) {
    audit_.doubt(block);
    return std::nullopt;
  };
  const auto is_whole = [&](std::int64_t block) {
    return origin == Origin::kReceipts || query.wants_every_log_of(block);
  };
  if (const auto block = TRY(number_state_sync_logs(*node_, logs, is_whole))) return doubt(*block);
  std::erase_if(logs, [&](const EventLog& log) { return !query.allows(log); });
  share_timestamps(logs);
  if (auto ordered = put_in_order(logs); !ordered) {
    const bool stops = ordered.error().retry == Retry::kNever;
    if (stops && count(Setback::kLogsClashed, first) < kAttempts) return std::nullopt;
    return std::unexpected(std::move(ordered).error());
  }
  for (const auto& header : fetched.headers) {
    if (!stamp_logs(logs, header)) return doubt(header.number);
  }
  if (origin == Origin::kReceipts) {
    audit_.learn_from_receipts(logs, fetched.headers);
  } else if (!TRY(audit_.passes(query, logs, first, fetched.headers))) {
    return std::nullopt;
  }
  std::erase_if(logs, [&](const EventLog& log) { return !table_->has_row(log); });
  return fetched;
}

LogFetcher::Fetched LogFetcher::from_receipts(std::vector<BlockHeader> headers) {
  auto receipts = TRY(receipts_.fetch(headers));
  if (!receipts) return std::nullopt;
  headers.resize(receipts->blocks.size());
  const std::int64_t first = headers.front().number;
  FetchedLogs fetched{.headers = std::move(headers), .bodies = std::move(receipts->bodies)};
  for (const auto& receipt : receipts->blocks | std::views::join) {
    fetched.logs.append_range(receipt.logs.logs);
  }
  return accept(std::move(fetched), first, Origin::kReceipts);
}

LogFetcher::Fetched LogFetcher::from_receipts(BlockSpan blocks) {
  std::vector numbers{blocks.first};
  while (numbers.size() < receipts_.blocks_at_once() && numbers.back() < blocks.last &&
         needs_receipts(numbers.back() + 1)) {
    numbers.push_back(numbers.back() + 1);
  }
  auto headers = TRY(node_->headers(numbers));
  if (!headers) return std::nullopt;
  return from_receipts(*std::move(headers));
}

Result<LogFetcher::Remedy> LogFetcher::remedy_for(const Answer& answer, BlockSpan asked) {
  Error error = node_->error_for(answer, describe_logs(asked)).error();
  const auto* fault = std::get_if<Fault>(&answer);
  if (fault == nullptr || error.retry == Retry::kNever) return std::unexpected(std::move(error));
  if (sizer_.shrink_after(*fault, asked.size())) return Remedy::kAskAgain;
  if (asked.size() == 1 &&
      (is_refusal(answer) || count(Setback::kLogsFailed, asked.first) >= kAttempts)) {
    return Remedy::kUseReceipts;
  }
  return std::unexpected(std::move(error));
}

LogFetcher::Fetched LogFetcher::rescue(const BlockHeader& block, const Answer& failure) {
  auto fetched = from_receipts(std::vector{block});
  const std::string cause =
      node_->error_for(failure, describe_logs({block.number, block.number})).error().message;
  if (fetched) sizer_.obstacle_passed();
  Upstream& upstream = node_->endpoint().upstream();
  if (fetched && *fetched && std::has_single_bit(++upstream.blocks_rescued)) {
    upstream.log.warn("{}; read its receipts instead, which costs more (blocks read so: {})", cause,
                      upstream.blocks_rescued.load());
  }
  if (fetched || fetched.error().code != kNoReceipts) return fetched;

  std::string message = fmt::format("{}; and {}", cause, fetched.error().message);
  // Without a refusal this looks like any outage, and is waited out like one.
  if (!is_refusal(failure) || count(Setback::kLogsFailed, block.number) < 2 * kAttempts) {
    return fail_for_now(std::move(message));
  }
  return fail(std::move(message),
              "a block cannot be split and is never skipped; use an endpoint with higher limits");
}

Result<> LogFetcher::request_ranges(std::int64_t first, std::int64_t last, bool with_first_header) {
  const std::size_t window = std::min(window_, node_->endpoint().load().requests);
  const BlockSpan avoided = receipts_only();
  while (ahead_.size() < window) {
    const std::int64_t from = ahead_.empty() ? first : ahead_.back().blocks.last + 1;
    const std::int64_t wanted = sizer_.query().next_wanted(from).value_or(last + 1);
    if (from > last || (wanted == from && avoided.holds(from))) break;
    std::int64_t to = std::min(last, (wanted > from ? wanted : from + sizer_.blocks()) - 1);
    if (avoided.first > from) to = std::min(to, avoided.first - 1);
    std::vector<Call> calls;
    if (with_first_header && from == first && from < to) calls.push_back(header_by_number(from));
    calls.push_back(as_witness(header_by_number(to)));
    const std::size_t header_count = calls.size();
    calls.append_range(sizer_.query().calls_for(from, to));
    auto exchange = TRY(node_->start(std::move(calls), reply_limit({from, to})));
    ahead_.push_back({{from, to}, header_count, std::move(exchange)});
  }
  return {};
}

LogFetcher::Fetched LogFetcher::accept_range(const RangeRequest& request, Reply reply) {
  const BlockSpan blocks = request.blocks;
  FetchedLogs fetched{.bodies = std::move(reply.bodies)};
  for (std::size_t i = 0; i < request.header_count; ++i) {
    const std::int64_t number = i + 1 == request.header_count ? blocks.last : blocks.first;
    auto header = TRY(node_->header_in(reply.answers[i], number));
    if (!header) return std::nullopt;
    fetched.headers.push_back(*std::move(header));
  }
  const auto lists = std::span(reply.answers).subspan(request.header_count);
  std::size_t most_logs = 0;
  for (const auto& answer : lists) {
    const auto& logs = std::get<LogList>(answer).logs;
    most_logs = std::max(most_logs, logs.size());
    fetched.logs.append_range(logs);
  }
  auto accepted = TRY(accept(std::move(fetched), blocks.first, Origin::kLogs));
  if (accepted && !lists.empty()) {
    sizer_.accepted(blocks.size(), most_logs, reply.bytes);
    window_ = std::min(window_ + 1, node_->endpoint().load().requests);
  }
  return accepted;
}

LogFetcher::Fetched LogFetcher::next_range(std::int64_t first, std::int64_t last,
                                           bool with_first_header) {
  if (with_first_header || (!ahead_.empty() && ahead_.front().blocks.first != first)) {
    ahead_.clear();
  }
  for (;;) {
    TRY(request_ranges(first, last, with_first_header));
    if (ahead_.empty()) return from_receipts(BlockSpan{first, last});
    RangeRequest request = std::move(ahead_.front());
    ahead_.pop_front();
    Reply reply = TRY(node_->finish(std::move(request.exchange)));

    const Answer* failure = first_failure(std::span(reply.answers).subspan(request.header_count));
    if (failure == nullptr) {
      auto accepted = TRY(accept_range(request, std::move(reply)));
      if (accepted) TRY(request_ranges(request.blocks.last + 1, last, false));
      if (!accepted) window_ = 1;
      return accepted;
    }
    ahead_.clear();
    window_ = 1;
    if (is_not_yet(*failure)) return std::nullopt;
    if (TRY(remedy_for(*failure, request.blocks)) == Remedy::kUseReceipts) {
      const auto headers = TRY(node_->headers(std::array{first}));
      if (!headers) return std::nullopt;
      return rescue(headers->front(), *failure);
    }
  }
}

std::int64_t LogFetcher::blocks_at_once() const {
  if (table_->from_receipts) return static_cast<std::int64_t>(receipts_.blocks_at_once());
  const std::size_t calls = std::max(sizer_.query().most_calls_for_a_block(), 1UZ);
  const auto fitting = static_cast<std::int64_t>(node_->endpoint().load().batch_calls / calls);
  return std::clamp<std::int64_t>(fitting, 1, sizer_.blocks());
}

LogFetcher::Fetched LogFetcher::accept_blocks(std::vector<BlockHeader> headers,
                                              std::span<const std::size_t> starts, Reply reply) {
  const std::int64_t first = headers.front().number;
  FetchedLogs fetched{.bodies = std::move(reply.bodies)};
  for (std::size_t i = 0; i < headers.size(); ++i) {
    const auto lists = std::span(reply.answers).subspan(starts[i], starts[i + 1] - starts[i]);
    if (first_failure(lists) != nullptr) break;
    for (const auto& answer : lists) {
      if (!is_of_block(std::get<LogList>(answer), headers[i])) {
        audit_.doubt(headers[i].number);
        return std::nullopt;
      }
      fetched.logs.append_range(std::get<LogList>(answer).logs);
    }
    fetched.headers.push_back(std::move(headers[i]));
  }
  if (!reply.answers.empty()) {
    sizer_.accepted(std::ssize(fetched.headers), fetched.logs.size(), reply.bytes);
  }
  return accept(std::move(fetched), first, Origin::kLogs);
}

LogFetcher::Fetched LogFetcher::by_hash(std::vector<BlockHeader> headers) {
  const bool uses_receipts = needs_receipts(headers.front().number);
  const auto differs = [&](const auto& one) { return needs_receipts(one.number) != uses_receipts; };
  headers.erase(std::ranges::find_if(std::next(headers.begin()), headers.end(), differs),
                headers.end());
  if (uses_receipts) return from_receipts(std::move(headers));
  for (;;) {
    const BlockSpan blocks{headers.front().number, headers.back().number};
    std::vector<Call> calls;
    std::vector<std::size_t> starts{0};
    for (const auto& header : headers) {
      calls.append_range(sizer_.query().calls_for(header));
      starts.push_back(calls.size());
    }
    Reply reply = TRY(node_->call(std::move(calls), reply_limit(blocks)));
    const Answer* failure = first_failure(std::span(reply.answers).first(starts[1]));
    if (failure == nullptr) return accept_blocks(std::move(headers), starts, std::move(reply));
    if (is_not_yet(*failure)) return std::nullopt;
    if (TRY(remedy_for(*failure, blocks)) == Remedy::kUseReceipts) {
      return rescue(headers.front(), *failure);
    }
    headers.resize(std::min(headers.size(), static_cast<std::size_t>(sizer_.blocks())));
  }
}

}  // namespace penstock::evm
