#include "evm/logs/checks/log_numbering.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "evm/logs/state_sync.h"

namespace penstock::evm {
namespace {

using Numbering = LogMemory::Numbering;

// Where few blocks have logs of two transactions, looking any longer would cost too much.
constexpr int kMostLooks = 4;

bool may_be_affected(const EventLog& log) { return log.transaction_index > 0; }

bool has_equal_indexes(std::span<const EventLog> logs) {
  std::unordered_set<std::int64_t> seen;
  return std::ranges::any_of(logs,
                             [&](const auto& log) { return !seen.insert(log.log_index).second; });
}

Numbering numbering_shown_by(std::span<const EventLog> answered, std::span<const EventLog> whole) {
  if (has_equal_indexes(whole)) return Numbering::kRestarts;
  std::unordered_map<std::int64_t, std::string_view> owners;
  std::unordered_set<std::string_view> transactions;
  for (const EventLog& log : whole) {
    owners.emplace(log.log_index, log.transaction_hash);
    transactions.insert(log.transaction_hash);
  }
  // Receipts may count through the block where eth_getLogs does not.
  Numbering shown = Numbering::kUnknown;
  for (const EventLog& log : answered) {
    const auto owner = owners.find(log.log_index);
    if (owner == owners.end() || !transactions.contains(log.transaction_hash)) continue;
    if (owner->second != log.transaction_hash) return Numbering::kRestarts;
    if (log.transaction_hash != whole.front().transaction_hash) shown = Numbering::kAcrossBlock;
  }
  return shown;
}

}  // namespace

bool renumber(std::vector<EventLog>& whole) {
  if (!has_equal_indexes(whole)) return false;
  std::ranges::stable_sort(whole, {}, [](const EventLog& log) {
    return std::tuple(log.transaction_index, log.log_index);
  });
  for (std::int64_t next = 0; EventLog& log : whole) log.log_index = next++;
  return true;
}

void learn_numbering(RpcClient& node, std::span<const EventLog> answered,
                     std::span<const EventLog> whole) {
  if (has_state_sync(node)) return;  // Its logs restart, but no others do.
  const Numbering shown = numbering_shown_by(answered, whole);
  node.endpoint().learn([&](Endpoint::Facts& facts) {
    facts.logs.numbering = std::max(facts.logs.numbering, shown);
    if (std::ranges::any_of(answered, may_be_affected)) {
      facts.logs.numbering_looks = std::min(facts.logs.numbering_looks + 1, kMostLooks);
    }
  });
}

bool is_numbering_in_question(const RpcClient& node) {
  const LogMemory memory = node.endpoint().facts().logs;
  return memory.numbering == Numbering::kUnknown && memory.numbering_looks < kMostLooks &&
         !has_state_sync(node);
}

std::vector<std::int64_t> blocks_to_show_numbering(const RpcClient& node,
                                                   std::span<const EventLog> logs) {
  if (!is_numbering_in_question(node)) return {};
  // The later its transaction, the likelier that another's logs come before it.
  std::vector<std::pair<std::int64_t, std::int64_t>> places;
  for (const EventLog& log : logs | std::views::filter(may_be_affected)) {
    places.emplace_back(log.transaction_index, log.block_number);
  }
  std::ranges::sort(places, std::greater{});
  std::vector<std::int64_t> blocks;
  for (const std::int64_t block : places | std::views::values) {
    if (!std::ranges::contains(blocks, block)) blocks.push_back(block);
    if (blocks.size() == kMostLooks) break;
  }
  return blocks;
}

std::vector<std::int64_t> blocks_to_renumber(const RpcClient& node,
                                             std::span<const EventLog> logs) {
  const bool restarts = node.endpoint().facts().logs.numbering == Numbering::kRestarts;
  std::vector<std::int64_t> blocks;
  for (std::size_t i = 0; i < logs.size(); ++i) {
    const std::int64_t block = logs[i].block_number;
    const bool clashes =
        i > 0 && logs[i - 1].block_number == block && logs[i - 1].log_index == logs[i].log_index;
    if ((restarts || clashes) && (blocks.empty() || blocks.back() != block))
      blocks.push_back(block);
  }
  return blocks;
}

}  // namespace penstock::evm
