#include "evm/logs/checks/range_audit.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>
#include <utility>

#include "evm/chain/headers.h"
#include "evm/logs/checks/log_numbering.h"
#include "evm/logs/log_answers.h"

namespace penstock::evm {
namespace {

using Tally = RangeAudit::Tally;

// Left for the recent blocks, which come after history.
constexpr Cost kReserve{.calls = 4, .bytes = 0.5e6};
// Any range may spend this much of the allowance, so that the first, short ones are checked too.
constexpr double kLeastShare = 1.0 / 6;
constexpr double kMostSamples = 128;
constexpr std::size_t kSamplesAtOnce = 32;
constexpr std::size_t kMostProbesBeforeNext = 2;
// A gap this many times the usual one is sampled before all else.
constexpr std::int64_t kOddGap = 8;
constexpr std::int64_t kFewestBlocksForUsualGap = 8;
constexpr std::int64_t kMostBlocksInOddGap = 16;
// Only receipts show that a block with logs has more, so one range in so many has a block's read.
constexpr unsigned kRangesPerReceipts = 8;
constexpr int kMostSuspectsOfCap = 2;
constexpr std::int64_t kPieces = 8;
constexpr std::int64_t kShortestPiece = 32;
// So many headers in a row are read where a node has no logs at all for the first blocks.
constexpr std::int64_t kScannedBlocks = 20;

// The runs of blocks without logs, ascending.
std::vector<BlockSpan> gaps_between(std::span<const EventLog> logs, BlockSpan range) {
  std::vector<BlockSpan> gaps;
  std::int64_t next = range.first;
  for (const auto& log : logs) {
    if (log.block_number > next) gaps.push_back({next, log.block_number - 1});
    next = log.block_number + 1;
  }
  if (next <= range.last) gaps.push_back({next, range.last});
  return gaps;
}

std::int64_t blocks_in(std::span<const BlockSpan> gaps) {
  return std::ranges::fold_left(gaps | std::views::transform(&BlockSpan::size), std::int64_t{0},
                                std::plus{});
}

// Evenly spaced among the blocks of `gaps`, counted back from their last.
std::vector<std::int64_t> spread_over(std::span<const BlockSpan> gaps, std::int64_t count) {
  const std::int64_t total = blocks_in(gaps);
  count = std::min(count, total);
  std::vector<std::int64_t> blocks;
  std::int64_t passed = 0;
  for (const BlockSpan& gap : gaps | std::views::reverse) {
    while (std::ssize(blocks) < count) {
      const std::int64_t place = (std::ssize(blocks) * total / count) - passed;
      if (place >= gap.size()) break;
      blocks.push_back(gap.last - place);
    }
    passed += gap.size();
  }
  return blocks;
}

// The blocks from the last with a log.
BlockSpan tail_of(const Tally& tally) {
  return {std::max(tally.last_block, tally.part.blocks.first), tally.part.blocks.last};
}

// The blocks up to the first with a log.
BlockSpan head_of(const Tally& tally) { return {tally.part.blocks.first, tally.first_block}; }

// The widest call, unless an answer to one as wide has reached nearly to both ends. Otherwise zero.
std::int64_t unproven_width(std::span<const Tally> tallies, std::int64_t proven) {
  std::int64_t widest = 0;
  for (const Tally& tally : tallies) {
    const std::int64_t width = tally.part.blocks.size();
    widest = std::max(widest, width);
    if (tally.logs > 0 &&
        is_near_end(std::max(head_of(tally).size(), tail_of(tally).size()) - 1, width))
      proven = std::max(proven, width);
  }
  return widest > proven ? widest : 0;
}

std::vector<BlockSpan> pieces_of(BlockSpan blocks, std::int64_t size) {
  std::vector<BlockSpan> pieces;
  for (std::int64_t first = blocks.first; first <= blocks.last; first += size) {
    pieces.push_back({first, std::min(first + size - 1, blocks.last)});
  }
  return pieces;
}

std::int64_t piece_size(BlockSpan range, const TrackRecord& record) {
  return std::max({(range.size() + kPieces - 1) / kPieces, record.widest_range, kShortestPiece});
}

void sort_newest_first(std::vector<std::int64_t>& blocks) {
  std::ranges::sort(blocks, std::greater{});
  blocks.erase(std::ranges::unique(blocks).begin(), blocks.end());
}

}  // namespace

Tally Tally::of(const LogQuery::Part& part, std::span<const EventLog> logs) {
  Tally tally{.part = part, .logs = logs.size()};
  if (logs.empty()) return tally;
  const auto blocks = logs | std::views::transform(&EventLog::block_number);
  const auto [first, last] = std::ranges::minmax(blocks);
  tally.first_block = first;
  tally.last_block = last;
  tally.in_first_block = std::ranges::count(blocks, first);
  tally.in_last_block = std::ranges::count(blocks, last);
  return tally;
}

void RangeAudit::plan_repeats(const Claim& claim, const TrackRecord& record, Plan& plan) const {
  std::vector<Repeat> optional;
  // A cap is at least the fullest answer, so no other can have met it. Of many, a few will tell.
  const std::size_t fullest = std::ranges::max(claim.tallies, {}, &Tally::logs).logs;
  int suspects = 0;
  for (const Tally& tally : claim.tallies) {
    const bool is_for_cap = tally.logs == fullest && fullest > 1 && record.may_be_cut(fullest) &&
                            (++suspects <= kMostSuspectsOfCap || record.is_watched());
    const BlockSpan& asked = tally.part.blocks;
    Repeat repeat{{tally.part.filter, tail_of(tally)},
                  tally.in_last_block,
                  is_for_cap,
                  tally.last_block - asked.first};
    // Some nodes keep the newest logs.
    Repeat before{{tally.part.filter, head_of(tally)},
                  tally.in_first_block,
                  is_for_cap,
                  asked.last - tally.first_block};
    if (tally.in_first_block == tally.logs) {
      --before.part.blocks.last;
      before.expected = 0;
    }
    if (is_for_cap && before.part.blocks.size() > 0) plan.repeats.push_back(before);
    if (is_for_cap && tally.in_last_block == tally.logs && tally.logs >= kLowestCap) {
      // Asking from that block again would meet the same cap.
      plan.by_receipts.push_back(repeat.part.blocks.first++);
      repeat.expected = 0;
      if (repeat.part.blocks.size() == 0) continue;
    }
    const bool ends_in_silence = tally.last_block < tally.part.blocks.last;
    if (repeat.is_for_cap || (ends_in_silence && (claim.is_odd || record.is_watched()))) {
      plan.repeats.push_back(repeat);
    } else if (ends_in_silence) {
      optional.push_back(repeat);
    }
  }
  plan.budget.calls -= static_cast<double>(plan.repeats.size());
  std::ranges::stable_sort(optional, std::greater{},
                           [](const Repeat& one) { return one.part.blocks.size(); });
  // Samples get the other half.
  const auto affordable = static_cast<std::size_t>(std::max(plan.budget.calls / 2, 0.0));
  optional.resize(std::min(optional.size(), affordable));
  plan.budget.calls -= static_cast<double>(optional.size());
  plan.repeats.append_range(optional);
}

void RangeAudit::plan_probes(const Claim& claim, const FetchedLogs& fetched,
                             const TrackRecord& record, Plan& plan) {
  const BlockSpan blocks{claim.unsampled_from, claim.range.last};
  const auto gaps = gaps_between(fetched.logs, blocks);
  const std::int64_t with_logs = blocks.size() - blocks_in(gaps);
  if (with_logs >= kFewestBlocksForUsualGap) {
    // The longest gap is the one under suspicion, so it must not count as usual.
    const std::int64_t longest =
        gaps.empty() ? 0 : std::ranges::max(gaps, {}, &BlockSpan::size).size();
    usual_gap_ = (blocks.size() - longest + with_logs - 1) / with_logs;
  }
  if (gaps.empty()) return;

  const BlockHeader& last = fetched.headers.back();
  const BlockSpan longest = std::ranges::max(gaps, {}, &BlockSpan::size);
  const bool has_odd_gap = usual_gap_ && longest.size() > kOddGap * *usual_gap_;
  const bool is_watched = record.is_watched() || claim.is_odd;
  const Cost probe = sampler_->cost_of_probe(last);
  const auto affordable = [&](Cost budget, Cost each) {
    const double count = std::min(budget.calls / each.calls, budget.bytes / each.bytes);
    return static_cast<std::int64_t>(std::clamp(count, 0.0, kMostSamples));
  };
  const auto add_if_silent = [&](std::int64_t block) {
    if (blocks.holds(block) && logs_in(fetched.logs, block).empty()) plan.probed.push_back(block);
  };
  const bool is_first = !claim.follows && blocks.first < record.lowest_checked;
  if (is_watched || is_first) {
    add_if_silent(std::max<std::int64_t>(blocks.first, 1));  // Block 0 never has logs.
  }
  // Until the node has served logs this early, pruning is not ruled out.
  const bool needs_logs = (fetched.logs.empty() && record.lowest_served > last.number) ||
                          (!canaries_.has_any_through(last.number) &&
                           unproven_width(claim.tallies, record.widest_range) > 0);
  if (is_watched || is_first ||
      (last.promises_logs() &&
       ((needs_logs && !claim.follows) || query_->wants_every_log_of(last.number)))) {
    add_if_silent(last.number);
  }
  if (has_odd_gap) {
    // As many in a row as usually hold a log, and one even if other readers have spent everything.
    const std::int64_t count =
        std::clamp<std::int64_t>(affordable(record.allowance() * 0.5, probe), 1,
                                 std::clamp<std::int64_t>(*usual_gap_, 1, kMostBlocksInOddGap));
    const std::int64_t middle = longest.first + (longest.size() / 2);
    plan.probed.append_range(std::views::iota(middle, middle + count));
    if (with_logs < kFewestBlocksForUsualGap) usual_gap_.reset();
  }
  sort_newest_first(plan.probed);
  plan.budget -= probe * static_cast<double>(plan.probed.size());
  if (std::ranges::contains(plan.probed, last.number))
    plan.budget += LogSampler::cost_of_header(last);

  // The allowance is better spent on a search.
  if (!is_watched && needs_search(fetched)) return;
  const auto screening =
      is_watched || has_odd_gap ? std::nullopt : sampler_->cost_of_screening(last);
  auto spread = spread_over(gaps, affordable(plan.budget, screening.value_or(probe)));
  if (const std::int64_t middle = blocks.first + (blocks.size() / 2);
      is_first && logs_in(fetched.logs, middle).empty() && !std::ranges::contains(spread, middle)) {
    spread.push_back(middle);
  }
  for (const std::int64_t block : spread) {
    if (std::ranges::contains(plan.probed, block)) continue;
    (screening ? plan.screened : plan.probed).push_back(block);
  }
}

void RangeAudit::plan_receipts(const Claim& claim, const FetchedLogs& fetched, Plan& plan) {
  // A second try may cover another range, and must not lose the evidence against the first.
  const auto facts = node_->endpoint().facts();
  for (const std::int64_t block : facts.logs.blocks_with(LogMemory::Setback::kLogsDoubted)) {
    if (!BlockSpan{claim.unsampled_from, claim.range.last}.holds(block)) continue;
    (logs_in(fetched.logs, block).empty() ? plan.probed : plan.by_receipts).push_back(block);
  }
  plan.looks = blocks_to_show_numbering(*node_, fetched.logs);
  if (fetched.logs.empty() || !plan.by_receipts.empty() || !plan.looks.empty()) return;
  const Cost cost = sampler_->cost_of_receipts(fetched.headers.back());
  const bool is_due = ranges_++ % kRangesPerReceipts == 0;
  if (facts.record.is_watched() || (is_due && (facts.record.allowance() * 0.5).covers(cost))) {
    plan.by_receipts.push_back(fetched.logs.back().block_number);
  }
}

Result<RangeAudit::Verdict> RangeAudit::finish_samples(Check& check, const FetchedLogs& fetched) {
  auto screened = TRY(sampler_->screen(std::move(check.screening), fetched.logs));
  if (screened.lacking) return Verdict{.lacking = screened.lacking};
  const Reply reply = TRY(node_->finish(std::move(check.headers)));
  node_->endpoint().spend(cost_of(reply));
  std::vector<BlockHeader> known = fetched.headers;
  for (const auto& [number, answer] : std::views::zip(check.numbers, reply.answers)) {
    const auto* header = std::get_if<BlockHeader>(&answer);
    if (header != nullptr && header->number == number) known.push_back(*header);
  }
  Cost left = node_->endpoint().facts().record.allowance();
  for (const std::int64_t block : screened.unclear) {
    check.plan.probed.push_back(block);
    left -= sampler_->cost_of_probe(fetched.headers.back());
    if (!left.covers(kReserve)) break;
  }
  Verdict verdict{.served = std::move(screened.served)};
  TRY(sample(check.plan, fetched, known, verdict));
  return verdict;
}

Result<> RangeAudit::sample(Plan& plan, const FetchedLogs& fetched,
                            std::span<const BlockHeader> known, Verdict& verdict) {
  sort_newest_first(plan.probed);
  const auto headers_of = [&](std::span<const std::int64_t> numbers)
      -> Result<std::optional<std::vector<BlockHeader>>> {
    std::vector<BlockHeader> headers;
    std::vector<std::int64_t> unknown;
    for (const std::int64_t number : numbers) {
      const auto held = std::ranges::find(known, number, &BlockHeader::number);
      if (held != known.end()) headers.push_back(*held);
      if (held == known.end() && query_->wants(number)) unknown.push_back(number);
    }
    auto others = TRY(fetch_headers(*node_, unknown));
    if (!others) return std::nullopt;
    node_->endpoint().learn([&](Endpoint::Facts& facts) {
      for (const auto& header : *others) facts.record.spend(LogSampler::cost_of_header(header));
    });
    headers.append_range(*std::move(others) | std::views::as_rvalue);
    return headers;
  };
  for (const auto numbers : plan.probed | std::views::chunk(kSamplesAtOnce)) {
    const auto headers = TRY(headers_of(numbers));
    verdict.is_unsettled = !headers;
    if (!headers) return {};
    auto finding = TRY(sampler_->probe(*headers, fetched.logs, AskBy::kNumber));
    verdict.lacking = finding.lacking;
    if (finding.lacking) return {};
    if (finding.served && (!verdict.served || verdict.served->block < finding.served->block)) {
      verdict.served = std::move(finding.served);
    }
  }
  const auto read_receipts = [&](std::span<const std::int64_t> numbers) -> Result<> {
    const auto headers = TRY(headers_of(numbers));
    verdict.is_unsettled = !headers;
    if (headers) verdict.lacking = TRY(sampler_->read_receipts(*headers, fetched.logs)).lacking;
    return {};
  };
  TRY(read_receipts(plan.by_receipts));
  for (const std::int64_t& block : plan.looks) {
    if (verdict.lacking || verdict.is_unsettled || !is_numbering_in_question(*node_)) break;
    TRY(read_receipts({&block, 1}));
  }
  return {};
}

bool RangeAudit::needs_search(const FetchedLogs& fetched) const {
  const BlockHeader& last = fetched.headers.back();
  return !is_search_refused_ && fetched.logs.empty() && !last.promises_logs() &&
         !canaries_.has_any_through(last.number);
}

// Samples seldom meet a log there. Narrower calls without a filter show a limit on ranges, and
// only headers show pruning, which begins at the first block.
Result<bool> RangeAudit::search(const Claim& claim, const FetchedLogs& fetched, Verdict& verdict) {
  const TrackRecord record = node_->endpoint().facts().record;
  auto finding =
      TRY(sampler_->search(pieces_of(claim.range, piece_size(claim.range, record)), fetched.logs));
  verdict.lacking = finding.lacking;
  if (finding.served) verdict.served = std::move(finding.served);
  if (!verdict.lacking && !verdict.served && record.lowest_served > claim.range.last &&
      !has_scanned_) {
    const std::int64_t end = std::min(claim.range.first + kScannedBlocks, claim.range.last + 1);
    Plan scan{.probed = {std::from_range, std::views::iota(claim.range.first, end)}};
    TRY(sample(scan, fetched, fetched.headers, verdict));
    has_scanned_ = !verdict.lacking && !verdict.is_unsettled;
  }
  is_search_refused_ = !finding.unclear.empty() && !verdict.served;
  return !is_search_refused_;
}

// Without a canary, narrower calls can at least show whether this range had wanted logs.
Result<> RangeAudit::repeat_in_pieces(const Claim& claim, Verdict& verdict) {
  const TrackRecord record = node_->endpoint().facts().record;
  std::vector<Repeat> pieces;
  for (const Tally& tally : claim.tallies) {
    const BlockSpan& asked = tally.part.blocks;
    for (const BlockSpan silent : {BlockSpan{asked.first, tally.first_block - 1},
                                   {std::max(asked.first, tally.last_block + 1), asked.last}}) {
      for (const BlockSpan piece : pieces_of(silent, piece_size(claim.range, record))) {
        pieces.push_back({{tally.part.filter, piece}});
      }
    }
  }
  if (static_cast<double>(pieces.size()) > record.allowance().calls) return {};
  return finish_repeats(pieces, TRY(ask_again(pieces)), verdict);
}

Result<Exchange> RangeAudit::ask_again(std::span<const Repeat> repeats) {
  std::vector<Call> calls;
  calls.reserve(repeats.size());
  for (const Repeat& repeat : repeats) calls.push_back(repeat.part.call());
  node_->endpoint().spend({.calls = static_cast<double>(calls.size())});
  return node_->start(std::move(calls), kMaxBlockReplyBytes);
}

Result<> RangeAudit::finish_repeats(std::span<const Repeat> repeats, Exchange asked,
                                    Verdict& verdict) {
  const Reply reply = TRY(node_->finish(std::move(asked)));
  node_->endpoint().spend({.bytes = cost_of(reply).bytes});
  for (const auto& [repeat, answer] : std::views::zip(repeats, reply.answers)) {
    const auto* list = std::get_if<LogList>(&answer);
    const bool is_too_wide = is_fault(answer, Fault::Kind::kTooWide);
    if (std::holds_alternative<Fault>(answer) && repeat.is_for_cap && !is_too_wide) {
      return error_for_logs(*node_, answer, repeat.part.blocks);
    }
    const std::size_t found = list != nullptr ? list->logs.size() : 0;
    const bool has_more = found > repeat.expected || (is_too_wide && repeat.is_for_cap);
    // An answer that has less than the first says nothing of a cap.
    if (has_more || (repeat.is_for_cap && found < repeat.expected)) {
      verdict = {.lacking = repeat.part.blocks.first};
      if (repeat.is_for_cap && has_more) verdict.fitting = repeat.fitting;
      break;
    }
  }
  return {};
}

Result<RangeAudit::Check> RangeAudit::begin(Claim claim, const FetchedLogs& fetched) {
  if (claim.tallies.empty()) return Check{.claim = std::move(claim)};
  const TrackRecord record = node_->endpoint().facts().record;
  const double part_of_rest = static_cast<double>(claim.range.last - claim.unsampled_from + 1) /
                              static_cast<double>(claim.goal - claim.unsampled_from + 1);
  const double share = record.is_watched() ? 1 : std::max(part_of_rest, kLeastShare);
  Plan plan{.budget = (record.allowance() - kReserve) * share};
  if (unproven_width(claim.tallies, record.widest_range) > 0) plan.budget.calls -= 2;
  if (!needs_search(fetched) || record.is_watched() || claim.is_odd)
    plan_repeats(claim, record, plan);
  plan_receipts(claim, fetched, plan);
  plan_probes(claim, fetched, record, plan);
  for (auto* blocks : {&plan.probed, &plan.screened}) {
    std::erase_if(*blocks, [&](std::int64_t block) { return !query_->wants(block); });
  }
  sort_newest_first(plan.by_receipts);

  std::vector<std::int64_t> whole = plan.by_receipts;
  if (whole.empty() && !plan.looks.empty() && !claim.follows) whole.push_back(plan.looks.front());
  if (whole.size() == 1 && !logs_in(fetched.logs, whole.front()).empty()) {
    TRY(sampler_->request_receipts(logs_in(fetched.logs, whole.front()).front()));
  }
  std::vector<std::int64_t> numbers = whole;
  numbers.append_range(plan.probed | std::views::take(kSamplesAtOnce));
  std::erase_if(numbers, [&](std::int64_t number) {
    return std::ranges::contains(fetched.headers, number, &BlockHeader::number);
  });
  const bool waits =
      !plan.screened.empty() || !plan.repeats.empty() || !numbers.empty() || !whole.empty();
  // Probes are paid for only when they end, and what follows a search depends on it.
  const bool allows_next = waits && !record.is_watched() && !claim.is_odd &&
                           plan.probed.size() <= kMostProbesBeforeNext &&
                           (!fetched.logs.empty() || canaries_.has_any_through(claim.range.last));
  Check check{.claim = std::move(claim),
              .plan = std::move(plan),
              .numbers = numbers,
              .allows_next = allows_next};
  check.screening = TRY(sampler_->begin_screening(check.plan.screened, fetched.headers.back()));
  check.repeats = TRY(ask_again(check.plan.repeats));
  check.headers =
      TRY(node_->start({std::from_range, numbers | std::views::transform(header_by_number)}));
  return check;
}

Result<RangeAudit::Verdict> RangeAudit::finish(Check& check, const FetchedLogs& fetched) {
  const Claim& claim = check.claim;
  if (claim.tallies.empty()) return Verdict{};
  // Samples come first: they may find a canary, and do not trust a second answer to be better.
  Verdict verdict = TRY(finish_samples(check, fetched));
  if (verdict.lacking) verdict.is_too_wide = TRY(is_too_wide(claim));
  if (verdict.lacking || verdict.is_unsettled) return verdict;
  bool has_searched = false;
  if (needs_search(fetched) && node_->endpoint().facts().record.allowance().calls > 0) {
    has_searched = TRY(search(claim, fetched, verdict));
    if (verdict.lacking || verdict.is_unsettled) return verdict;
  }
  const std::int64_t width =
      unproven_width(claim.tallies, node_->endpoint().facts().record.widest_range);
  std::optional<Canaries::Request> asked;
  if (width > 0) asked = TRY(canaries_.request(claim.range, width));
  TRY(finish_repeats(check.plan.repeats, std::move(check.repeats), verdict));
  const std::int64_t tested_width = asked ? width : 0;
  if (!verdict.lacking && asked) {
    TRY(finish_canaries(*std::move(asked), claim.range, verdict));
  } else if (!verdict.lacking && width > 0 && !has_searched) {
    TRY(repeat_in_pieces(claim, verdict));
  }
  if (verdict.lacking) {
    node_->endpoint().learn([](Endpoint::Facts& facts) { facts.record.caught(/*is_hole=*/false); });
  }
  if (verdict.lacking || verdict.is_unsettled) return verdict;

  note_silence(claim, tested_width);
  node_->endpoint().learn([&](Endpoint::Facts& facts) {
    facts.record.answered(std::ranges::max(claim.tallies, {}, &Tally::logs).logs);
    facts.record.lowest_checked = std::min(facts.record.lowest_checked, claim.range.first);
    if (!fetched.logs.empty()) facts.record.served(fetched.logs.front().block_number);
    if (width > 0) return;
    for (const Tally& tally : claim.tallies) facts.record.answered_range(tally.part.blocks.size());
  });
  return verdict;
}

Result<> RangeAudit::finish_canaries(Canaries::Request asked, BlockSpan audited, Verdict& verdict) {
  const Canaries::Finding finding = TRY(canaries_.finish(std::move(asked), audited));
  verdict.is_unsettled = finding.is_unsettled;
  if (finding.lacking) verdict = {.lacking = finding.lacking, .is_too_wide = true};
  return {};
}

// Tells a limit on ranges from a hole, which only receipts can fill.
Result<bool> RangeAudit::is_too_wide(const Claim& claim) {
  const std::int64_t width =
      unproven_width(claim.tallies, node_->endpoint().facts().record.widest_range);
  if (width == 0) return false;
  auto asked = TRY(canaries_.request(claim.range, width));
  return asked && TRY(canaries_.finish(*std::move(asked), claim.range)).lacking;
}

void RangeAudit::note_silence(const Claim& claim, std::int64_t tested_width) {
  std::int64_t answered = std::max<std::int64_t>(tested_width, 1);
  std::int64_t silent = 0;
  for (const Tally& tally : claim.tallies) {
    std::int64_t& widest = tally.logs > 0 ? answered : silent;
    widest = std::max(widest, tally.part.blocks.size());
  }
  // Ranges are asked for several at once, and an answer says nothing of those served after it.
  const bool is_later = silence_ && claim.unread_when_asked > silence_->last_silent;
  if ((is_later ? answered : tested_width) >= unconfirmed_width()) silence_.reset();
  if (silence_) silence_->blocks.last = claim.range.last;
  if (silent <= answered) return;
  if (!silence_) silence_ = {.blocks = claim.range};
  silence_->width = std::max(silence_->width, silent);
  silence_->last_silent = claim.range.last;
}

Result<RangeAudit::Verdict> RangeAudit::confirm_silence(std::int64_t through) {
  Verdict verdict;
  if (!silence_ || through < silence_->blocks.first) return verdict;
  const Silence silence = *std::exchange(silence_, std::nullopt);
  auto asked = TRY(canaries_.request(silence.blocks, silence.width));
  if (asked) TRY(finish_canaries(*std::move(asked), silence.blocks, verdict));
  if (verdict.lacking) {
    node_->endpoint().learn([](Endpoint::Facts& facts) { facts.record.caught(/*is_hole=*/false); });
  }
  return verdict;
}

}  // namespace penstock::evm
