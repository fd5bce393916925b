#include "evm/log_fetcher.h"

#include <algorithm>

#include <fmt/format.h>

namespace penstock::evm {
namespace {

// Some providers word a passing overload like a size limit, so one refusal is not the last word.
constexpr int kSingleBlockAttempts = 3;

bool is_behind(const Answer& answer) {
  const auto* fault = std::get_if<Fault>(&answer);
  return std::holds_alternative<NullResult>(answer) ||
         (fault != nullptr && fault->kind == Fault::Kind::kBehind);
}

std::size_t reply_limit(std::int64_t first, std::int64_t last) {
  return first == last ? kMaxBlockReplyBytes : kMaxReplyBytes;
}

std::string describe_logs(std::int64_t first, std::int64_t last) {
  return first == last ? fmt::format("the logs of block {}", first)
                       : fmt::format("the logs of blocks {} to {}", first, last);
}

}  // namespace

void LogFetcher::share_sizer() {
  node_->endpoint().learn([&](Endpoint::Facts& facts) { facts.range = sizer_; });
}

Result<> LogFetcher::shrink_after(const Answer& answer, std::int64_t first, std::int64_t last) {
  Error error = node_->error_for(answer, describe_logs(first, last)).error();
  const auto* fault = std::get_if<Fault>(&answer);
  if (fault == nullptr || error.retry == Retry::kNever) return std::unexpected(std::move(error));

  const bool refused = fault->kind == Fault::Kind::kTooWide;
  sizer_.failed(last - first + 1, fault->suggested_blocks);
  if (refused && first == last) sizer_.single_block_refused();
  share_sizer();
  if (refused && first < last) return {};
  if (refused && sizer_.single_block_refusals() >= kSingleBlockAttempts) {
    return fail(std::move(error.message),
                "a block cannot be split and is never skipped; use an endpoint with higher limits");
  }
  return std::unexpected(std::move(error));
}

Result<std::optional<FetchedLogs>> LogFetcher::accept(FetchedLogs fetched, std::int64_t first,
                                                      std::size_t bytes) {
  auto& logs = fetched.logs;
  const std::int64_t last = fetched.headers.back().number;
  TRY(put_in_order(logs));
  if (!logs.empty() && (logs.front().block_number < first || logs.back().block_number > last)) {
    return node_->error_for(Fault{.message = "the reply holds logs of other blocks"},
                            describe_logs(first, last));
  }
  for (const auto& header : fetched.headers) {
    if (!stamp_logs(logs, header)) return std::nullopt;
  }
  sizer_.accepted(last - first + 1, logs.size(), bytes);
  share_sizer();
  std::erase_if(logs, [&](const EventLog& log) { return !table_->has_row(log); });
  return fetched;
}

Result<> LogFetcher::request_ranges(std::int64_t first, std::int64_t last, bool with_first_header) {
  const std::size_t window = std::min(window_, node_->endpoint().load().requests);
  while (ahead_.size() < window) {
    const std::int64_t from = ahead_.empty() ? first : ahead_.back().last + 1;
    if (from > last) break;
    const std::int64_t to = std::min(last, from + sizer_.blocks() - 1);
    // The last header shares the logs' request, to show that the node serving them has it.
    std::vector<Call> calls;
    if (with_first_header && from == first && from < to) calls.push_back(header_by_number(from));
    calls.push_back(header_by_number(to));
    calls.push_back(logs_in_range(table_->filters.front(), from, to));
    auto exchange = TRY(node_->start(std::move(calls), reply_limit(from, to)));
    ahead_.push_back({from, to, std::move(exchange)});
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

    auto* list = std::get_if<LogList>(&reply.answers.back());
    if (list == nullptr) {
      ahead_.clear();
      window_ = 1;
      if (is_behind(reply.answers.back())) return std::nullopt;
      TRY(shrink_after(reply.answers.back(), first, request.last));
      continue;
    }
    FetchedLogs fetched{.logs = std::move(list->logs), .bodies = std::move(reply.bodies)};
    const std::size_t header_count = reply.answers.size() - 1;
    for (std::size_t i = 0; i < header_count; ++i) {
      const std::int64_t number = i + 1 == header_count ? request.last : first;
      auto header = TRY(node_->header_in(reply.answers[i], number));
      if (!header) return std::nullopt;
      fetched.headers.push_back(*std::move(header));
    }
    auto accepted = TRY(accept(std::move(fetched), first, reply.bytes));
    if (accepted) {
      window_ = std::min(window_ + 1, node_->endpoint().load().requests);
      TRY(request_ranges(request.last + 1, last, false));
    }
    return accepted;
  }
}

std::int64_t LogFetcher::blocks_at_once() const {
  return std::min(sizer_.blocks(), static_cast<std::int64_t>(node_->endpoint().load().batch_calls));
}

Result<std::optional<FetchedLogs>> LogFetcher::by_hash(std::vector<BlockHeader> headers) {
  const std::int64_t first = headers.front().number;
  for (;;) {
    std::vector<Call> calls;
    calls.reserve(headers.size());
    for (const auto& header : headers)
      calls.push_back(logs_of_block(table_->filters.front(), header.hash));
    Reply reply = TRY(node_->call(std::move(calls), reply_limit(first, headers.back().number)));

    FetchedLogs fetched{.bodies = std::move(reply.bodies)};
    for (std::size_t i = 0; i < headers.size(); ++i) {
      const auto* list = std::get_if<LogList>(&reply.answers[i]);
      if (list == nullptr) break;
      // Nothing but removed logs: the node has orphaned the block, which may yet come back.
      if (list->logs.empty() && list->removed > 0) return std::nullopt;
      const auto is_foreign = [&](const EventLog& log) {
        return log.block_hash != headers[i].hash;
      };
      if (std::ranges::any_of(list->logs, is_foreign)) return std::nullopt;
      fetched.logs.insert(fetched.logs.end(), list->logs.begin(), list->logs.end());
      fetched.headers.push_back(headers[i]);
    }
    if (!fetched.headers.empty()) return accept(std::move(fetched), first, reply.bytes);
    if (is_behind(reply.answers.front())) return std::nullopt;
    TRY(shrink_after(reply.answers.front(), first, headers.back().number));
    headers.resize(std::min(headers.size(), static_cast<std::size_t>(blocks_at_once())));
  }
}

}  // namespace penstock::evm
