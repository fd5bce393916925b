#include "evm/logs/range_reader.h"

#include <algorithm>
#include <array>
#include <ranges>

#include <fmt/format.h>

#include "evm/chain/headers.h"
#include "evm/logs/log_answers.h"

namespace penstock::evm {
namespace {

using Setback = LogMemory::Setback;

constexpr std::size_t kMostRangesHeld = 16;
constexpr std::size_t kMostAuditedBytes = std::size_t{8} << 20U;
constexpr int kHalvingsToNothing = 5;
// A range of no more blocks is not worth splitting to find where its answer goes wrong.
constexpr std::int64_t kNarrowRange = 32;

bool is_whole(const Result<Reply>& reply, std::size_t header_count) {
  const auto is_header = [](const Answer& one) { return std::holds_alternative<BlockHeader>(one); };
  return reply && std::ranges::all_of(std::span(reply->answers).first(header_count), is_header) &&
         first_failure(std::span(reply->answers).subspan(header_count)) == nullptr;
}

}  // namespace

void RangeReader::drop_requests() {
  ahead_.clear();
  window_ = 1;
}

void RangeReader::start_over(std::int64_t first) {
  ahead_.clear();
  audited_.clear();
  held_.clear();
  audit_.forget_silence();
  first_header_.reset();
  first_held_ = first_unsampled_ = first_unread_ = first;
}

Result<> RangeReader::request_ranges(std::int64_t last, bool with_first_header) {
  const LogQuery& query = sizer_->query();
  const std::size_t window = std::min(window_, node_->endpoint().load().requests);
  const BlockSpan avoided = node_->endpoint().facts().logs.distrusted;
  while (ahead_.size() < window) {
    const std::int64_t from = ahead_.empty() ? first_unread_ : ahead_.back().blocks.last + 1;
    const std::int64_t wanted = query.next_wanted(from).value_or(last + 1);
    if (from > last || (wanted == from && avoided.holds(from))) break;
    std::int64_t to = std::min(last, (wanted > from ? wanted : from + sizer_->blocks()) - 1);
    if (avoided.first > from) to = std::min(to, avoided.first - 1);
    std::vector<Call> calls;
    if (with_first_header && from == first_held_ && from < to)
      calls.push_back(header_by_number(from));
    calls.push_back(as_witness(header_by_number(to)));
    const std::size_t header_count = calls.size();
    calls.append_range(query.calls_for({from, to}));
    auto exchange = TRY(node_->start(std::move(calls), reply_limit({from, to})));
    ahead_.push_back({{from, to}, header_count, std::move(exchange), first_unread_});
  }
  return {};
}

RangeReader::Outcome RangeReader::reject(BlockSpan range, const RangeAudit::Verdict& verdict) {
  const std::int64_t block = verdict.lacking.value_or(range.first);
  drop_requests();
  start_over(first_held_);
  if (verdict.fitting && range.size() > 1) {
    sizer_->was_cut(range.size(), *verdict.fitting);
    return Outcome::kAskAgain;
  }
  node_->endpoint().count(Setback::kLogsDoubted, block);
  if (range.size() > (verdict.is_too_wide ? 1 : kNarrowRange)) {
    sizer_->fell_silent(range.size());
    return Outcome::kAskAgain;
  }
  const BlockSpan before = node_->endpoint().facts().logs.distrusted;
  const bool goes_on = before.size() > 0 && before.last + 1 == first_held_;
  const std::string cause = fmt::format("leaves out logs of block {}, or gives wrong ones", block);
  if (!goes_on && node_->endpoint().count(Setback::kLogsFailed, first_held_) < kAttempts) {
    node_->not_yet(cause);
    return Outcome::kNotYet;
  }
  distrust(*node_, {first_held_, range.last},
           fmt::format("{} {}", node_->endpoint().url().origin(), cause));
  sizer_->obstacle_passed();
  return Outcome::kNotYet;
}

void RangeReader::hold_silence(FetchedLogs& fetched, std::optional<ChainCursor> served,
                               bool is_end) {
  ChainCursor& through = fetched.through;
  if (served) through = *std::move(served);
  if (!fetched.logs.empty() && fetched.logs.back().block_number > through.block) {
    const EventLog& newest = fetched.logs.back();
    through = {.block = newest.block_number, .hash = std::string(newest.block_hash)};
  }
  if (is_end) fetched.end_with(fetched.headers.back());
  held_.push_back(fetched.headers.back());
  // Once it is watched, every range is sampled closely.
  const bool is_watched = node_->endpoint().facts().record.is_watched();
  if (held_.size() > std::min(most_held_, is_watched ? 1 : kMostRangesHeld) &&
      held_.front().number > through.block) {
    fetched.end_with(held_.front());
  }
}

bool RangeReader::may_begin_another_audit() const {
  if (audited_.empty()) return true;
  std::size_t bytes = 0;
  for (const Audited& range : audited_) bytes += range.bytes;
  const auto allows_next = [](const Audited& range) { return range.check.allows_next; };
  return allows_next(audited_.front()) &&
         (allows_next(audited_.back()) || !audited_.back().check.samples()) && !ahead_.empty() &&
         !ahead_.front().reply && bytes < kMostAuditedBytes &&
         audited_.size() < node_->endpoint().load().requests;
}

Result<RangeReader::Outcome> RangeReader::examine(const Request& request, Reply reply,
                                                  std::int64_t last, bool had_null) {
  const BlockSpan blocks = request.blocks;
  const LogQuery& query = sizer_->query();
  RangeAudit::Claim claim{.range = blocks,
                          .unsampled_from = first_unsampled_,
                          .goal = last,
                          .is_odd = had_null,
                          .follows = !audited_.empty(),
                          .unread_when_asked = request.first_unread};
  FetchedLogs fetched{.bodies = std::move(reply.bodies)};
  for (std::size_t i = 0; i < request.header_count; ++i) {
    const std::int64_t number = i + 1 == request.header_count ? blocks.last : blocks.first;
    auto header = TRY(node_->header_in(reply.answers[i], number));
    if (!header) header = TRY(skipped_height(*node_, number));
    if (!header) return Outcome::kNotYet;
    claim.is_odd |= header->is_skipped;  // Then nothing shows that the node had come that far.
    fetched.headers.push_back(*std::move(header));
  }
  std::size_t most_logs = 0;
  for (const auto& [part, answer] : std::views::zip(
           query.parts_of(blocks), reply.answers | std::views::drop(request.header_count))) {
    auto& logs = std::get<LogList>(answer).logs;
    claim.tallies.push_back(RangeAudit::Tally::of(part, logs));
    most_logs = std::max(most_logs, logs.size());
    fetched.logs.append_range(logs);
  }
  if (const auto block = TRY(sort_out(*node_, query, blocks, fetched))) {
    return reject(blocks, {.lacking = block});
  }

  // The next ranges are on their way while this one is audited, since nearly all pass.
  if (!claim.tallies.empty()) {
    sizer_->accepted(blocks.size(), most_logs, reply.bytes);
    // While ranges still multiply, asking ahead only adds requests.
    if (node_->priority() == Priority::kLive || sizer_->blocks() < 4 * blocks.size())
      window_ = std::min(window_ + 1, node_->endpoint().load().requests);
  }
  node_->endpoint().learn([&](Endpoint::Facts& facts) { facts.record.earn(cost_of(reply)); });
  first_unread_ = blocks.last + 1;
  TRY(request_ranges(last, /*with_first_header=*/false));
  auto check = TRY(audit_.begin(std::move(claim), fetched));
  if (!fetched.logs.empty()) first_unsampled_ = fetched.logs.back().block_number + 1;
  if (check.samples()) first_unsampled_ = first_unread_;
  audited_.push_back({std::move(fetched), std::move(check), reply.bytes, had_null});
  return Outcome::kPassed;
}

Result<RangeReader::Outcome> RangeReader::conclude(std::int64_t last, FetchedLogs& fetched) {
  Audited range = std::move(audited_.front());
  audited_.pop_front();
  fetched = std::move(range.fetched);
  const RangeAudit::Claim& claim = range.check.claim;
  auto verdict = TRY(audit_.finish(range.check, fetched));
  if (verdict.lacking) return reject(claim.range, verdict);
  if (verdict.is_unsettled) {
    audited_.clear();
    first_unread_ = claim.range.first;
    first_unsampled_ = std::max(claim.unsampled_from, first_held_);
    return Outcome::kNotYet;
  }
  if (range.had_null) node_->endpoint().learn([](auto& facts) { facts.logs.null_is_empty = true; });
  if (fetched.headers.front().number == first_held_) first_header_ = fetched.headers.front();
  const bool is_end = claim.range.last == last || claim.tallies.empty() ||
                      !sizer_->query().wants(claim.range.last + 1);
  hold_silence(fetched, std::move(verdict.served), is_end);
  return Outcome::kPassed;
}

RangeReader::Fetched RangeReader::give_out(FetchedLogs fetched) {
  const std::int64_t width = audit_.unconfirmed_width();
  const auto verdict = audit_.confirm_silence(fetched.through.block);
  if (!verdict || verdict->lacking || verdict->is_unsettled) {
    drop_requests();
    start_over(first_held_);
    if (TRY(verdict).lacking) sizer_->fell_silent(width);
    return std::nullopt;
  }
  if (first_header_ && first_header_->number < fetched.headers.front().number) {
    fetched.headers.insert(fetched.headers.begin(), *std::move(first_header_));
  }
  first_header_.reset();
  first_held_ = fetched.through.block + 1;
  first_unsampled_ = std::max(first_unsampled_, first_held_);
  while (!held_.empty() && held_.front().number < first_held_) held_.pop_front();
  return fetched;
}

RangeReader::Fetched RangeReader::give_out_held() {
  FetchedLogs fetched{.headers = {held_.back()}};
  fetched.end_with(held_.back());
  return give_out(std::move(fetched));
}

// A node may refuse a range that begins or ends at a height without a block.
RangeReader::Fetched RangeReader::avoid_skipped_ends(BlockSpan range, bool with_first_header) {
  const auto ends = TRY(fetch_headers(*node_, std::array{range.first, range.last}));
  if (!ends || std::ranges::none_of(*ends, &BlockHeader::is_skipped)) return std::nullopt;
  if (ends->front().is_skipped) {
    if (range.first == first_held_) first_header_ = ends->front();
    held_.push_back(ends->front());
    first_unread_ = range.first + 1;
    return give_out_held();
  }
  return next(first_held_, range.last - 1, with_first_header);
}

RangeReader::Fetched RangeReader::next(std::int64_t first, std::int64_t last,
                                       bool with_first_header) {
  if (first_held_ < 0) {
    // A reader that fails loses what it held, so each that begins at the same block holds less.
    const int earlier = node_->endpoint().count(Setback::kReadingBegan, first) - 1;
    most_held_ = kMostRangesHeld >> std::min(earlier, kHalvingsToNothing);
  }
  const std::int64_t furthest =
      audited_.empty() ? first_unread_ : audited_.back().check.claim.range.last;
  if (with_first_header || first != first_held_ || furthest > last) start_over(first);
  for (;;) {
    TRY(request_ranges(last, with_first_header));
    if (!may_begin_another_audit()) {
      FetchedLogs fetched;
      const Outcome outcome = TRY(conclude(last, fetched));
      if (outcome == Outcome::kNotYet) break;
      if (outcome == Outcome::kPassed && fetched.through.block >= first) {
        return give_out(std::move(fetched));
      }
      continue;
    }
    if (ahead_.empty() && held_.empty()) return std::nullopt;
    if (ahead_.empty()) return give_out_held();
    Request& next = ahead_.front();
    if (!next.reply) next.reply = node_->finish(std::move(next.exchange));
    if (!audited_.empty() && !is_whole(*next.reply, next.header_count)) continue;
    Request request = std::move(next);
    ahead_.pop_front();
    Reply reply = TRY(*std::move(request.reply));
    const auto lists = std::span(reply.answers).subspan(request.header_count);
    const bool had_null = take_null_as_empty(*node_, lists, request.blocks.first);

    if (const Answer* failure = first_failure(lists)) {
      drop_requests();
      if (is_not_yet(*failure)) return avoid_skipped_ends(request.blocks, with_first_header);
      if (TRY(remedy_for(*node_, *sizer_, *failure, request.blocks)) != Remedy::kRescueBlock)
        continue;
      if (!held_.empty()) return give_out_held();
      return rescue_(first, *failure);
    }
    if (TRY(examine(request, std::move(reply), last, had_null)) == Outcome::kNotYet) break;
  }
  drop_requests();
  return std::nullopt;
}

}  // namespace penstock::evm
