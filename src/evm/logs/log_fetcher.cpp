#include "evm/logs/log_fetcher.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include <fmt/format.h>

#include "evm/chain/headers.h"
#include "evm/logs/checks/log_numbering.h"
#include "evm/logs/log_answers.h"
#include "evm/logs/state_sync.h"

namespace penstock::evm {
namespace {

constexpr int kAttemptsAtLateLogs = 12;

}  // namespace

LogFetcher::LogFetcher(RpcClient& node, const LogTable& table, const Keccak& keccak)
    : node_(&node),
      table_(&table),
      sizer_(node.endpoint(), table.filters, node.priority()),
      whole_(node, keccak),
      sampler_(node, sizer_.query(), whole_, keccak),
      ranges_(node, sizer_, sampler_,
              [this](std::int64_t block, const Answer& failure) -> Fetched {
                const auto header = TRY(fetch_header(*node_, block));
                if (!header) return std::nullopt;
                return rescue(*header, failure);
              }),
      recent_(node, sizer_, sampler_, whole_) {}

bool LogFetcher::needs_receipts(std::int64_t block) const {
  return sizer_.query().wants(block) &&
         (table_->from_receipts || node_->endpoint().facts().logs.distrusted.holds(block));
}

// Turns all logs of a block, and the wanted ones that were `answered` for it, into the wanted ones.
Result<> LogFetcher::sort_out_whole(const BlockHeader& block, std::span<const EventLog> answered,
                                    std::vector<EventLog>& logs) {
  const LogQuery& query = sizer_.query();
  if (has_misplaced_log(logs, block)) {
    node_->endpoint().learn([](Endpoint::Facts& facts) { facts.logs.indexes_follow_list = false; });
  }
  // Only wanted logs are compared, as the answer has no others.
  const auto is_wanted = [&](const EventLog& log) { return query.allows(log); };
  if (std::vector wanted(std::from_range, logs | std::views::filter(is_wanted));
      lacks_any_of(wanted, answered)) {
    add_missing_logs(wanted, answered);
    std::erase_if(logs, is_wanted);
    logs.append_range(wanted);
  }
  for (EventLog& log : logs) log.block_timestamp = block.timestamp;
  TRY(number_state_sync_logs(*node_, logs, [](std::int64_t) { return true; }));
  put_in_order(logs);
  renumber(logs);
  std::erase_if(logs, std::not_fn(is_wanted));
  return {};
}

LogFetcher::Fetched LogFetcher::make_whole(FetchedLogs fetched, std::span<const BlockHeader> blocks,
                                           Rigour rigour, bool is_answer) {
  if (blocks.empty()) return fetched;
  const std::vector<EventLog> answered = std::exchange(fetched.logs, {});
  std::span rest(answered);
  std::size_t done = 0;
  for (std::size_t bytes = 0; done < blocks.size() && bytes < kMaxReplyBytes;) {
    auto whole = whole_.fetch(blocks.subspan(done), rigour);
    // A later block that fails is the first of the next read, and is dealt with there.
    if (done > 0 && (whole ? !*whole : whole.error().retry != Retry::kStopped)) break;
    if (!whole) return std::unexpected(std::move(whole).error());
    if (!*whole) return std::nullopt;
    for (std::vector<EventLog>& logs : (*whole)->logs) {
      const BlockHeader& block = blocks[done++];
      const auto own = logs_in(rest, block.number);
      put_in_order(logs);
      if (is_answer) sampler_.agrees(block, own, logs);
      TRY(sort_out_whole(block, own, logs));
      fetched.logs.insert(fetched.logs.end(), rest.data(), own.data());
      fetched.logs.append_range(logs);
      rest = rest.subspan(own.data() - rest.data() + own.size());
    }
    bytes += (*whole)->bytes();
    fetched.bodies.splice(fetched.bodies.end(), (*whole)->bodies);
  }
  if (done == blocks.size()) {
    fetched.logs.append_range(rest);
    return fetched;
  }
  cut_after(fetched, blocks[done - 1]);
  return fetched;
}

// Numbers anew the blocks that need it and are not among the `whole` ones.
LogFetcher::Fetched LogFetcher::renumbered(FetchedLogs fetched,
                                           std::span<const BlockHeader> whole) {
  auto numbers = blocks_to_renumber(*node_, fetched.logs);
  std::erase_if(numbers, [&](std::int64_t number) {
    return std::ranges::contains(whole, number, &BlockHeader::number);
  });
  if (numbers.empty()) return fetched;
  const std::size_t most = node_->endpoint().load().batch_calls;
  const auto headers =
      TRY(fetch_headers(*node_, std::span(numbers).first(std::min(numbers.size(), most))));
  if (!headers) return std::nullopt;
  const auto is_same_fork = [&](const BlockHeader& one) { return stamp_logs(fetched.logs, one); };
  if (!std::ranges::all_of(*headers, is_same_fork)) return std::nullopt;
  if (numbers.size() > most) {
    const std::int64_t first = fetched.logs.front().block_number;
    sizer_.was_cut(fetched.through.block - first + 1, numbers[most] - first);
    cut_after(fetched, headers->back());
  }
  return make_whole(std::move(fetched), *headers, Rigour::kOnlySource, /*is_answer=*/true);
}

LogFetcher::Fetched LogFetcher::with_rows(Fetched fetched) const {
  if (fetched && *fetched) table_->drop_logs_without_rows((*fetched)->logs);
  return fetched;
}

// Some chains have logs that are in no receipt.
Result<bool> LogFetcher::add_answered_logs(FetchedLogs& fetched) {
  for (auto& headers = fetched.headers;;) {
    if (node_->endpoint().facts().logs.distrusted.holds(headers.front().number)) return true;
    headers.resize(std::min(headers.size(), static_cast<std::size_t>(sizer_.blocks())));
    // A node may refuse a range that begins or ends at a height without a block.
    auto real = headers | std::views::filter(std::not_fn(&BlockHeader::is_skipped));
    if (real.empty()) return true;
    const BlockSpan blocks{real.front().number, real.back().number};
    auto calls = sizer_.query().calls_for(blocks);
    // One block has too few logs to be worth several calls.
    if (blocks.size() == 1 && calls.size() > 1)
      calls = {logs_in_range({}, blocks.first, blocks.last)};
    Reply reply = TRY(node_->call_if_allowed(std::move(calls), reply_limit(blocks)));
    if (take_null_as_empty(*node_, reply.answers, blocks.first)) {
      node_->endpoint().learn([](Endpoint::Facts& facts) { facts.logs.null_is_empty = true; });
    }
    if (const Answer* failure = first_failure(reply.answers)) {
      const bool is_late = is_not_yet(*failure);
      if (is_late && node_->endpoint().count(LogMemory::Setback::kLogsFailed, blocks.first) <
                         kAttemptsAtLateLogs) {
        return false;
      }
      const bool is_lasting =
          error_for_logs(*node_, *failure, blocks).error().retry == Retry::kNever;
      if (!is_late && !is_lasting &&
          TRY(remedy_for(*node_, sizer_, *failure, blocks)) == Remedy::kAskAgain) {
        continue;
      }
      node_->endpoint().learn([&](Endpoint::Facts& facts) {
        facts.logs.distrust({headers.front().number, headers.back().number});
      });
      return true;
    }
    std::size_t most_logs = 0;
    std::int64_t uncut = headers.back().number;
    for (const Answer& answer : reply.answers) {
      const auto& logs = std::get<LogList>(answer).logs;
      most_logs = std::max(most_logs, logs.size());
      fetched.logs.append_range(logs);
      // The next read begins with the block in which this answer may have been cut.
      if (looks_like_a_cap(logs.size())) uncut = std::min(uncut, logs.back().block_number - 1);
    }
    sizer_.accepted(blocks.size(), most_logs, reply.bytes);
    fetched.bodies = std::move(reply.bodies);
    if (const auto block = TRY(sort_out(*node_, sizer_.query(), blocks, fetched))) {
      fetched.logs.clear();
      return node_->endpoint().count(LogMemory::Setback::kLogsDoubted, *block) >= kAttempts;
    }
    cut_after(fetched,
              BlockHeader(headers[std::max<std::int64_t>(uncut - headers.front().number, 0)]));
    return true;
  }
}

LogFetcher::Fetched LogFetcher::from_receipts(std::vector<BlockHeader> headers) {
  FetchedLogs fetched{.headers = std::move(headers)};
  if (table_->from_receipts && !TRY(add_answered_logs(fetched))) return std::nullopt;
  fetched.end_with(fetched.headers.back());
  std::vector<BlockHeader> blocks = fetched.headers;
  std::erase_if(blocks, [](const BlockHeader& block) { return block.is_skipped; });
  const Rigour rigour = table_->from_receipts ? Rigour::kReceipts : Rigour::kOnlySource;
  const bool is_answer = table_->from_receipts && !node_->endpoint().facts().logs.distrusted.holds(
                                                      fetched.headers.front().number);
  auto whole = make_whole(std::move(fetched), blocks, rigour, is_answer);
  if (!table_->from_receipts && (!whole || !*whole)) {
    // The node may have the logs by the next try, and never the receipts.
    node_->endpoint().learn([](Endpoint::Facts& facts) { facts.logs.distrusted = {}; });
  }
  return whole;
}

LogFetcher::Fetched LogFetcher::from_receipts(BlockSpan blocks) {
  std::vector numbers{blocks.first};
  while (numbers.size() < whole_.blocks_at_once() && numbers.back() < blocks.last &&
         needs_receipts(numbers.back() + 1)) {
    numbers.push_back(numbers.back() + 1);
  }
  auto headers = TRY(fetch_headers(*node_, numbers));
  if (!headers || !are_linked(*headers)) return std::nullopt;
  return from_receipts(*std::move(headers));
}

LogFetcher::Fetched LogFetcher::rescue(const BlockHeader& block, const Answer& failure) {
  FetchedLogs blank{.headers = {block}};
  blank.end_with(block);
  auto fetched = make_whole(std::move(blank), std::span(&block, block.is_skipped ? 0 : 1),
                            Rigour::kReceipts, /*is_answer=*/false);
  const std::string cause =
      error_for_logs(*node_, failure, {block.number, block.number}).error().message;
  if (fetched) sizer_.obstacle_passed();
  if (fetched && *fetched) warn_of_receipts(*node_, cause);
  if (fetched || fetched.error().kind != Error::Kind::kNoReceipts) return fetched;

  std::string message = fmt::format("{}; and {}", cause, fetched.error().message);
  // Without a refusal this looks like any outage, and is waited out like one.
  if (std::get<Fault>(failure).kind != Fault::Kind::kTooWide ||
      node_->endpoint().count(LogMemory::Setback::kLogsFailed, block.number) < 2 * kAttempts) {
    return fail_for_now(std::move(message));
  }
  return fail(std::move(message),
              "a block cannot be split and is never skipped; use an endpoint with higher limits");
}

LogFetcher::Fetched LogFetcher::next_range(std::int64_t first, std::int64_t last,
                                           bool with_first_header) {
  if (table_->from_receipts && !needs_receipts(first)) {
    last = std::min(last, sizer_.query().next_wanted(first).value_or(last + 1) - 1);
  }
  if (!needs_receipts(first)) {
    if (auto fetched = TRY(ranges_.next(first, last, with_first_header))) {
      return with_rows(renumbered(*std::move(fetched), {}));
    }
    if (!needs_receipts(first)) return std::nullopt;
  }
  return with_rows(from_receipts(BlockSpan{first, last}));
}

std::int64_t LogFetcher::blocks_at_once() const {
  if (table_->from_receipts) return static_cast<std::int64_t>(whole_.blocks_at_once());
  const std::size_t calls = std::max(sizer_.query().most_calls_for_a_block(), 1UZ);
  const auto fitting = static_cast<std::int64_t>(node_->endpoint().load().batch_calls / calls);
  return std::clamp<std::int64_t>(fitting, 1, sizer_.blocks());
}

Result<> LogFetcher::expect(std::span<const BlockHeader> announced) {
  if (!announced.empty() && needs_receipts(announced.front().number)) announced = {};
  return recent_.expect(announced);
}

LogFetcher::Fetched LogFetcher::by_hash(std::vector<BlockHeader> headers, std::int64_t last,
                                        std::int64_t head) {
  const bool uses_receipts = needs_receipts(headers.front().number);
  const auto differs = [&](const auto& one) { return needs_receipts(one.number) != uses_receipts; };
  headers.erase(std::ranges::find_if(std::next(headers.begin()), headers.end(), differs),
                headers.end());
  if (uses_receipts) return with_rows(from_receipts(std::move(headers)));

  const BlockHeader first = headers.front();
  auto answered = TRY(recent_.read(std::move(headers), last, head));
  if (!answered && needs_receipts(first.number)) return with_rows(from_receipts({first}));
  if (!answered) return std::nullopt;
  if (answered->failure) return with_rows(rescue(first, *answered->failure));

  const bool was_watched = node_->endpoint().facts().record.is_watched();
  auto fetched = TRY(make_whole(std::move(answered->fetched), answered->unproven, Rigour::kNewBlock,
                                /*is_answer=*/true));
  if (!fetched) return std::nullopt;
  const bool has_unproven = std::ranges::any_of(fetched->headers, [&](const BlockHeader& block) {
    return !std::ranges::contains(answered->unproven, block.number, &BlockHeader::number);
  });
  if (has_unproven && !was_watched && node_->endpoint().facts().record.is_watched()) {
    // It was caught just now, so the rest of what it said needs proof too.
    return by_hash(std::move(fetched->headers), last, head);
  }
  node_->endpoint().learn([&](Endpoint::Facts& facts) {
    facts.logs.null_is_empty |= answered->had_null;
    if (answered->unproven.empty() || fetched->through.block >= answered->unproven.back().number) {
      facts.record.answered(answered->fullest);
    }
  });
  return with_rows(renumbered(*std::move(fetched), answered->unproven));
}

}  // namespace penstock::evm
