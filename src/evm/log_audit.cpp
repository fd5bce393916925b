#include "evm/log_audit.h"

#include <algorithm>
#include <functional>
#include <ranges>

namespace penstock::evm {
namespace {

using Setback = LogMemory::Setback;

constexpr int kAttempts = 3;
constexpr std::size_t kSampledGaps = 4;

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

const BlockSpan* gap_around(std::span<const BlockSpan> gaps, std::int64_t block) {
  const auto gap = std::ranges::lower_bound(gaps, block, {}, &BlockSpan::last);
  return gap != gaps.end() && gap->holds(block) ? &*gap : nullptr;
}

bool is_busy(std::span<const BlockSpan> gaps, BlockSpan range) {
  const auto sizes = gaps | std::views::transform(&BlockSpan::size);
  return 2 * std::ranges::fold_left(sizes, std::int64_t{0}, std::plus{}) <= range.size();
}

// Whether the block lists a log's transaction in another place than the log says. An index beyond
// the list, or a transaction outside it, is how some chains are.
bool has_misplaced_log(std::span<const EventLog> logs, const BlockHeader& header) {
  const auto& listed = header.transactions;
  const auto own = std::ranges::equal_range(logs, header.number, {}, &EventLog::block_number);
  return std::ranges::any_of(own, [&](const EventLog& log) {
    const auto index = static_cast<std::size_t>(log.transaction_index);
    return index < listed.size() && listed[index] != log.transaction_hash &&
           std::ranges::contains(listed, log.transaction_hash);
  });
}

}  // namespace

void LogAudit::doubt(std::int64_t block, BlockSpan around) {
  node_->endpoint().learn([&](Endpoint::Facts& facts) {
    BlockSpan& distrusted = facts.logs.distrusted;
    const int doubts = facts.logs.count(Setback::kLogsDoubted, block);
    if (distrusted.size() > 0 && around.last + 1 == distrusted.first) {
      // The range was cut short of wrong blocks and still ends with one, so double the margin.
      distrusted.first = std::max<std::int64_t>(around.first - distrusted.size(), 0);
    } else if (doubts >= kAttempts) {
      distrusted = around;
    }
  });
}

void LogAudit::learn_from_receipts(std::span<const EventLog> logs,
                                   std::span<const BlockHeader> headers) {
  if (std::ranges::any_of(headers, [&](const auto& one) { return has_misplaced_log(logs, one); })) {
    node_->endpoint().learn([](Endpoint::Facts& facts) { facts.logs.indexes_follow_list = false; });
  }
}

std::vector<std::int64_t> LogAudit::witnesses(std::vector<BlockSpan> gaps, BlockSpan range) {
  // A second try may cover another range, and must not lose the evidence against the first.
  auto blocks = node_->endpoint().facts().logs.blocks_with(Setback::kLogsDoubted);
  std::erase_if(blocks, [&](std::int64_t block) { return gap_around(gaps, block) == nullptr; });
  // On a quiet chain gaps are the rule, and a sample would only cost calls.
  if (was_busy_ || is_busy(gaps, range)) {
    std::ranges::stable_sort(gaps, std::greater{}, &BlockSpan::size);
    for (const BlockSpan& gap : gaps | std::views::take(kSampledGaps)) {
      const std::int64_t middle = gap.first + (gap.size() / 2);
      if (!std::ranges::contains(blocks, middle)) blocks.push_back(middle);
    }
  }
  return blocks;
}

Result<bool> LogAudit::passes(const LogQuery& query, std::span<const EventLog> logs,
                              std::int64_t first, std::span<const BlockHeader> held) {
  const bool checks_places = node_->endpoint().facts().logs.indexes_follow_list;
  for (const auto& header : held) {
    if (checks_places && has_misplaced_log(logs, header)) {
      doubt(header.number);
      return false;
    }
  }

  const BlockSpan range{first, held.back().number};
  const auto gaps = gaps_between(logs, range);
  auto numbers = witnesses(gaps, range);
  std::erase_if(numbers, [&](std::int64_t block) {
    return !query.wants_every_log_of(block) ||
           std::ranges::contains(held, block, &BlockHeader::number);
  });
  const auto sampled = TRY(node_->headers(numbers));
  if (!sampled) return false;

  std::vector<std::int64_t> missing;
  for (const auto headers : {held, std::span(*sampled)}) {
    for (const auto& header : headers) {
      if (header.promises_logs && query.wants_every_log_of(header.number) &&
          gap_around(gaps, header.number) != nullptr) {
        missing.push_back(header.number);
      }
    }
  }
  if (missing.empty()) {
    was_busy_ = is_busy(gaps, range);
    return true;
  }
  const auto [lowest, highest] = std::ranges::minmax(missing);
  doubt(lowest, {gap_around(gaps, lowest)->first, gap_around(gaps, highest)->last});
  return false;
}

}  // namespace penstock::evm
