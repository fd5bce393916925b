#include "evm/chain/finality.h"

#include <algorithm>
#include <chrono>
#include <vector>

namespace penstock::evm {
namespace {

constexpr std::int64_t kHour = std::chrono::seconds(std::chrono::hours(1)).count();
constexpr std::int64_t kDay = std::chrono::seconds(std::chrono::days(1)).count();
constexpr std::int64_t kBlocksBetweenSearches = 1024;

}  // namespace

Tips tips_of(HeadPoll poll, std::optional<std::int64_t> depth) {
  Tips tips{.head = std::move(poll.head), .polled_at = poll.answered_at};
  const std::int64_t head = tips.head.number;
  if (depth || !poll.finalized) {
    tips.final_block = std::max<std::int64_t>(head - depth.value_or(kDepthWithoutTag), -1);
    tips.settled_block = tips.final_block;
    return tips;
  }
  tips.tagged_block = poll.finalized->number;
  tips.tagged_hash = std::move(poll.finalized->hash);
  tips.final_block = std::min(std::max(tips.tagged_block, poll.aged.day),
                              std::max<std::int64_t>(head - kFewestUndoableBlocks, 0));
  tips.settled_block = std::max({tips.final_block, tips.tagged_block, poll.aged.hour});
  return tips;
}

Result<AgedBlocks> find_aged_blocks(RpcClient& node, const HeadPoll& poll) {
  const BlockHeader& head = poll.head;
  if (!poll.finalized || head.timestamp - poll.finalized->timestamp < kHour) return AgedBlocks{};
  if (poll.aged.found_at_head &&
      std::abs(head.number - *poll.aged.found_at_head) < kBlocksBetweenSearches) {
    return poll.aged;
  }
  // Block times change too much to reckon with, so headers are read at growing depths.
  std::vector<Call> calls;
  for (std::int64_t depth = kDepthWithoutTag; head.number - depth > poll.finalized->number;
       depth += depth / 2) {
    calls.push_back(header_by_number(head.number - depth));
  }
  if (calls.empty()) return AgedBlocks{};
  const Reply reply = TRY(node.call(std::move(calls)));
  AgedBlocks aged{.found_at_head = head.number};
  for (const Answer& answer : reply.answers) {
    const auto* header = std::get_if<BlockHeader>(&answer);
    if (header == nullptr) continue;
    const std::int64_t age = head.timestamp - header->timestamp;
    if (age >= kHour) aged.hour = std::max(aged.hour, header->number);
    if (age >= kDay) aged.day = std::max(aged.day, header->number);
  }
  return aged;
}

}  // namespace penstock::evm
