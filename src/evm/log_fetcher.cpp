#include "evm/log_fetcher.h"

#include <algorithm>

#include <fmt/format.h>
#include <re2/re2.h>

namespace penstock::evm {
namespace {

using Kind = Fault::Kind;

// Some providers word a passing overload like a size limit, so one refusal is not the last word.
constexpr int kSingleBlockAttempts = 3;

std::size_t reply_limit(std::int64_t first, std::int64_t last) {
  return first == last ? kMaxBlockReplyBytes : kMaxReplyBytes;
}

std::string describe_logs(std::int64_t first, std::int64_t last) {
  return first == last ? fmt::format("the logs of block {}", first)
                       : fmt::format("the logs of blocks {} to {}", first, last);
}

// Whether a range was refused for its length, which holds for any filter, or for what is in it.
bool limits_blocks(const Fault& fault) {
  static const RE2 blocks("(?i)range|blocks");
  static const RE2 contents(R"((?i)result|response|reply|\blogs\b)");
  return RE2::PartialMatch(fault.message, blocks) && !RE2::PartialMatch(fault.message, contents);
}

// The limit that a refusal states, if that would help, or else half of what was refused.
std::size_t fewer_values(const Fault& fault, std::size_t refused) {
  static const RE2 limit(R"((?i)(?:limit is|limit of|maximum of|more than|\() ?(\d{1,9})\b)");
  std::size_t stated = 0;
  const bool helps = RE2::PartialMatch(fault.message, limit, &stated) && stated < refused;
  return helps && stated > 0 ? stated : refused / 2;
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

}  // namespace

LogFetcher::LogFetcher(RpcClient& node, const LogTable& table)
    : node_(&node),
      table_(&table),
      query_(table.filters, node.endpoint().facts().logs.max_filter_values),
      likeness_(query_.likeness()),
      sizer_(node.endpoint().facts().logs.sizer_for(likeness_)) {}

void LogFetcher::share_sizer() {
  node_->endpoint().learn(
      [&](Endpoint::Facts& facts) { facts.logs.keep_sizer(likeness_, sizer_); });
}

Result<> LogFetcher::shrink_after(const Answer& answer, std::int64_t first, std::int64_t last) {
  Error error = node_->error_for(answer, describe_logs(first, last)).error();
  const auto* fault = std::get_if<Fault>(&answer);
  if (fault == nullptr || error.retry == Retry::kNever) return std::unexpected(std::move(error));

  if (fault->kind == Kind::kFilterTooLarge && query_.longest_list() > 1) {
    const std::size_t values = fewer_values(*fault, query_.longest_list());
    query_ = LogQuery(table_->filters, values);
    node_->endpoint().learn([&](Endpoint::Facts& facts) {
      facts.logs.max_filter_values = std::min(facts.logs.max_filter_values, values);
    });
    return {};
  }
  const bool refused = fault->kind == Kind::kTooWide;
  if (refused && !limits_blocks(*fault)) {
    sizer_.overflowed(last - first + 1, fault->suggested_blocks);
  } else {
    sizer_.failed(last - first + 1, fault->suggested_blocks);
  }
  int refusals = 0;
  node_->endpoint().learn([&](Endpoint::Facts& facts) {
    facts.logs.keep_sizer(likeness_, sizer_);
    if (refused && first < last && limits_blocks(*fault)) facts.logs.keep_block_limit(sizer_);
    if (refused && first == last) {
      refusals = facts.logs.count(LogMemory::Setback::kLogsFailed, first);
    }
  });
  if (refused && first < last) return {};
  if (refusals >= kSingleBlockAttempts) {
    return fail(std::move(error.message),
                "a block cannot be split and is never skipped; use an endpoint with higher limits");
  }
  return std::unexpected(std::move(error));
}

Result<std::optional<FetchedLogs>> LogFetcher::accept(FetchedLogs fetched, std::int64_t first) {
  auto& logs = fetched.logs;
  const std::int64_t last = fetched.headers.back().number;
  const auto is_outside = [&](const EventLog& log) {
    return log.block_number < first || log.block_number > last;
  };
  if (std::ranges::any_of(logs, is_outside)) {
    return node_->error_for(Fault{.message = "the reply holds logs of other blocks"},
                            describe_logs(first, last));
  }
  std::erase_if(logs, [&](const EventLog& log) { return !query_.allows(log); });
  TRY(put_in_order(logs));
  for (const auto& header : fetched.headers) {
    if (!stamp_logs(logs, header)) return std::nullopt;
  }
  std::erase_if(logs, [&](const EventLog& log) { return !table_->has_row(log); });
  return fetched;
}

Result<> LogFetcher::request_ranges(std::int64_t first, std::int64_t last, bool with_first_header) {
  const std::size_t window = std::min(window_, node_->endpoint().load().requests);
  while (ahead_.size() < window) {
    const std::int64_t from = ahead_.empty() ? first : ahead_.back().last + 1;
    if (from > last) break;
    const std::int64_t wanted = query_.next_wanted(from).value_or(last + 1);
    const std::int64_t to = std::min(last, (wanted > from ? wanted : from + sizer_.blocks()) - 1);
    // The last header shares the logs' request, to show that the node serving them has it.
    std::vector<Call> calls;
    if (with_first_header && from == first && from < to) calls.push_back(header_by_number(from));
    calls.push_back(header_by_number(to));
    const std::size_t header_count = calls.size();
    calls.append_range(query_.calls_for(from, to));
    auto exchange = TRY(node_->start(std::move(calls), reply_limit(from, to)));
    ahead_.push_back({from, to, header_count, std::move(exchange)});
  }
  return {};
}

Result<std::optional<FetchedLogs>> LogFetcher::next_range(std::int64_t first, std::int64_t last,
                                                          bool with_first_header) {
  if (with_first_header || (!ahead_.empty() && ahead_.front().first != first)) ahead_.clear();
  for (;;) {
    TRY(request_ranges(first, last, with_first_header));
    RangeRequest request = std::move(ahead_.front());
    ahead_.pop_front();
    Reply reply = TRY(node_->finish(std::move(request.exchange)));

    const auto lists = std::span(reply.answers).subspan(request.header_count);
    if (const Answer* failure = first_failure(lists)) {
      ahead_.clear();
      window_ = 1;
      if (is_not_yet(*failure)) return std::nullopt;
      TRY(shrink_after(*failure, first, request.last));
      continue;
    }
    FetchedLogs fetched{.bodies = std::move(reply.bodies)};
    for (std::size_t i = 0; i < request.header_count; ++i) {
      const std::int64_t number = i + 1 == request.header_count ? request.last : first;
      auto header = TRY(node_->header_in(reply.answers[i], number));
      if (!header) return std::nullopt;
      fetched.headers.push_back(*std::move(header));
    }
    std::size_t most_logs = 0;
    for (const auto& answer : lists) {
      const auto& logs = std::get<LogList>(answer).logs;
      most_logs = std::max(most_logs, logs.size());
      fetched.logs.append_range(logs);
    }
    auto accepted = TRY(accept(std::move(fetched), first));
    if (!accepted) return std::nullopt;
    if (!lists.empty()) {
      sizer_.accepted(request.last - first + 1, most_logs, reply.bytes);
      share_sizer();
      window_ = std::min(window_ + 1, node_->endpoint().load().requests);
    }
    TRY(request_ranges(request.last + 1, last, false));
    return accepted;
  }
}

std::int64_t LogFetcher::blocks_at_once() const {
  const std::size_t fitting =
      node_->endpoint().load().batch_calls / std::max(query_.most_calls_for_a_block(), 1UZ);
  return std::clamp<std::int64_t>(static_cast<std::int64_t>(fitting), 1, sizer_.blocks());
}

Result<std::optional<FetchedLogs>> LogFetcher::by_hash(std::vector<BlockHeader> headers) {
  const std::int64_t first = headers.front().number;
  for (;;) {
    std::vector<Call> calls;
    std::vector<std::size_t> starts{0};
    for (const auto& header : headers) {
      calls.append_range(query_.calls_for(header));
      starts.push_back(calls.size());
    }
    Reply reply = TRY(node_->call(std::move(calls), reply_limit(first, headers.back().number)));

    FetchedLogs fetched{.bodies = std::move(reply.bodies)};
    for (std::size_t i = 0; i < headers.size(); ++i) {
      const auto lists = std::span(reply.answers).subspan(starts[i], starts[i + 1] - starts[i]);
      if (first_failure(lists) != nullptr) break;
      for (const auto& answer : lists) {
        if (!is_of_block(std::get<LogList>(answer), headers[i])) return std::nullopt;
        fetched.logs.append_range(std::get<LogList>(answer).logs);
      }
      fetched.headers.push_back(headers[i]);
    }
    if (!fetched.headers.empty()) {
      sizer_.accepted(std::ssize(fetched.headers), fetched.logs.size(), reply.bytes);
      share_sizer();
      return accept(std::move(fetched), first);
    }
    const Answer& failure = *first_failure(reply.answers);
    if (is_not_yet(failure)) return std::nullopt;
    TRY(shrink_after(failure, first, headers.back().number));
    headers.resize(std::min(headers.size(), static_cast<std::size_t>(blocks_at_once())));
  }
}

}  // namespace penstock::evm
