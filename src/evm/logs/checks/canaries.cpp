#include "evm/logs/checks/canaries.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "evm/logs/log_answers.h"

namespace penstock::evm {
namespace {

constexpr double kLogBytes = 700;
constexpr double kAlwaysAffordableBytes = 32 * kLogBytes;
constexpr std::size_t kMostCanaryBytes = std::size_t{2} << 20U;

}  // namespace

void choose_canary(Endpoint& endpoint, std::span<const EventLog> logs) {
  if (logs.empty()) return;
  const std::int64_t block = logs.front().block_number;
  const std::vector known = endpoint.facts().logs.canaries;
  if (!known.empty() && known.front().block <= block && block <= known.back().block) return;
  std::map<std::string_view, int> uses;
  for (const EventLog& log : logs) {
    ++uses[log.address];
    for (std::size_t i = 0; i < log.topic_count; ++i) ++uses[log.topics[i]];
  }
  const EventLog rarest = std::ranges::min(logs, {}, [&](const EventLog& log) {
    int total = uses[log.address];
    for (std::size_t i = 1; i < log.topic_count; ++i) total += uses[log.topics[i]];
    return std::pair(kMaxTopics - log.topic_count, total);
  });
  Canary canary{.filter = {.addresses = {std::string(rarest.address)}}, .block = block};
  for (std::size_t i = 0; i < rarest.topic_count; ++i) {
    canary.filter.topics.push_back({std::string(rarest.topics[i])});
  }
  endpoint.learn([&](Endpoint::Facts& facts) {
    std::vector<Canary>& canaries = facts.logs.canaries;
    canaries.insert(std::ranges::lower_bound(canaries, block, {}, &Canary::block), canary);
    if (canaries.size() > 2) canaries.erase(canaries.begin() + 1);
  });
}

// Other readers of the endpoint may be further on.
std::vector<Canary> Canaries::known_through(std::int64_t block) const {
  std::vector canaries = node_->endpoint().facts().logs.canaries;
  std::erase_if(canaries, [&](const Canary& one) { return one.block > block; });
  return canaries;
}

bool Canaries::can_afford(std::int64_t width) const {
  const double affordable = node_->endpoint().facts().record.allowance().bytes / 2;
  return bytes_for_a_block_ * static_cast<double>(width) <=
         std::max(affordable, kAlwaysAffordableBytes);
}

// A node may serve either end of a long range. So one call begins with the oldest canary and one
// ends with the newest, as far as the blocks that have been read allow.
Result<std::optional<Canaries::Request>> Canaries::request(BlockSpan audited, std::int64_t width) {
  std::vector<Canary> canaries = known_through(audited.last);
  if (canaries.empty() || !can_afford(width)) return std::nullopt;
  const auto facts = node_->endpoint().facts();
  std::vector<BlockSpan> ranges;
  std::vector<Call> calls;
  if (canaries.size() == 1) canaries.push_back(canaries.front());
  const std::int64_t latest = audited.last - width + 1;
  const std::int64_t earliest = std::min({facts.record.lowest_checked, audited.first, latest});
  for (const auto& [filter, block] : canaries) {
    const std::int64_t first = std::min(
        ranges.empty() ? block : std::clamp(block - width + 1, std::min(earliest, block), block),
        latest);
    ranges.push_back({first, first + width - 1});
    calls.push_back(logs_in_range(filter, first, first + width - 1));
  }
  // Apart from other calls, so that a canary with too many like it can be cut off.
  return Request{std::move(canaries), std::move(ranges),
                 TRY(node_->start(std::move(calls), kMostCanaryBytes))};
}

Canaries::Finding Canaries::count_failure(BlockSpan audited) {
  const int failures = node_->endpoint().count(LogMemory::Setback::kCanaryFailed, audited.first);
  return {.is_unsettled = failures < kAttempts};
}

// It may have been orphaned or pruned since, and then says nothing of ranges.
Result<Canaries::Finding> Canaries::judge_missing(const Canary& canary, BlockSpan audited) {
  const Reply reply = TRY(node_->call_if_allowed(
      {logs_in_range(canary.filter, canary.block, canary.block)}, kMostCanaryBytes));
  const auto* list = std::get_if<LogList>(&reply.answers.front());
  if (list != nullptr && !list->logs.empty()) {
    return Finding{.lacking = std::max(canary.block, audited.first)};
  }
  node_->endpoint().learn([&](Endpoint::Facts& facts) {
    std::erase_if(facts.logs.canaries,
                  [&](const Canary& one) { return one.block == canary.block; });
  });
  return count_failure(audited);
}

// Only silence is a lie: a refusal shows that this node says so when it will not answer.
Result<Canaries::Finding> Canaries::finish(Request asked, BlockSpan audited) {
  const Reply reply = TRY(node_->finish_if_allowed(std::move(asked.exchange)));
  Cost cost;
  for (const auto& [canary, answer] : std::views::zip(asked.canaries, reply.answers)) {
    const auto* list = std::get_if<LogList>(&answer);
    const auto logs = list != nullptr ? std::span(list->logs) : std::span<const EventLog>();
    if (!std::holds_alternative<Fault>(answer) &&
        !std::ranges::contains(logs, canary.block, &EventLog::block_number)) {
      return judge_missing(canary, audited);
    }
    if (is_fault(answer, Fault::Kind::kUnknown) || is_fault(answer, Fault::Kind::kBehind)) {
      return count_failure(audited);
    }
    cost += {1, is_fault(answer, Fault::Kind::kTooWide)
                    ? kMostCanaryBytes / 2.0
                    : kLogBytes * static_cast<double>(std::max(logs.size(), 1UZ) - 1)};
  }
  const std::int64_t width = asked.ranges.front().size();
  const std::int64_t unseen = std::max(asked.canaries.front().block - asked.ranges.front().first,
                                       asked.ranges.back().last - asked.canaries.back().block);
  bytes_for_a_block_ = cost.bytes / static_cast<double>(width);
  node_->endpoint().learn([&](Endpoint::Facts& facts) {
    facts.record.spend(cost);
    facts.record.answered_range(is_near_end(unseen, width) ? width : width - unseen);
  });
  return Finding{};
}

}  // namespace penstock::evm
