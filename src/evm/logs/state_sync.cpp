#include "evm/logs/state_sync.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <vector>

#include "base/text/hex.h"

namespace penstock::evm {
namespace {

constexpr std::array<std::int64_t, 2> kPolygonChainIds{137, 80002};

// What to add to the indexes of `transaction`'s logs, given all logs of the block.
std::int64_t shift_for(std::span<const EventLog> whole, std::string_view transaction) {
  std::int64_t others = 0;
  bool starts_at_zero = false;
  for (const auto& log : whole) {
    if (log.transaction_hash != transaction) {
      others = std::max(others, log.log_index + 1);
    } else if (log.log_index == 0) {
      starts_at_zero = true;
    }
  }
  return starts_at_zero ? others : 0;
}

// Empty if the node does not send the block's logs with `ours` among them, numbered alike.
Result<std::optional<std::int64_t>> ask_for_shift(RpcClient& node, const EventLog& ours) {
  const Reply reply = TRY(node.call({logs_of_block({}, ours.block_hash)}, kMaxBlockReplyBytes));
  const auto* whole = std::get_if<LogList>(&reply.answers.front());
  const auto is_ours = [&](EventLog log) {
    log.block_timestamp = ours.block_timestamp;
    return log == ours;
  };
  if (whole == nullptr || std::ranges::none_of(whole->logs, is_ours)) return std::nullopt;
  return shift_for(whole->logs, ours.transaction_hash);
}

}  // namespace

bool has_state_sync(const RpcClient& node) {
  return std::ranges::contains(kPolygonChainIds, node.endpoint().facts().chain_id);
}

std::string state_sync_transaction(const Keccak& keccak, std::int64_t block,
                                   std::string_view block_hash) {
  std::vector<std::uint8_t> key(std::from_range, bytes_of("matic-bor-receipt-"));
  for (int shift = 56; shift >= 0; shift -= 8) {
    key.push_back(static_cast<std::uint8_t>(static_cast<std::uint64_t>(block) >> shift));
  }
  Hash hash{};
  decode_hex(block_hash.substr(2), hash);  // The parser has checked the digits.
  key.append_range(hash);
  return "0x" + to_hex(keccak(key));
}

Result<std::optional<std::int64_t>> number_state_sync_logs(
    RpcClient& node, std::span<EventLog> logs, const std::function<bool(std::int64_t)>& is_whole) {
  if (!has_state_sync(node)) return std::nullopt;
  const Keccak keccak = TRY(Keccak::create());
  std::ranges::stable_sort(logs, {}, &EventLog::block_number);
  const auto same_block = [](const EventLog& left, const EventLog& right) {
    return left.block_number == right.block_number;
  };
  for (const auto block : logs | std::views::chunk_by(same_block)) {
    const std::int64_t number = block.front().block_number;
    const auto transaction = state_sync_transaction(keccak, number, block.front().block_hash);
    const auto synced = std::ranges::find(block, transaction, &EventLog::transaction_hash);
    if (synced == block.end()) continue;
    std::optional shift = shift_for(block, transaction);
    if (!is_whole(number)) shift = TRY(ask_for_shift(node, *synced));
    if (!shift) return number;
    for (auto& log : block) {
      if (log.transaction_hash == transaction) log.log_index += *shift;
    }
  }
  return std::nullopt;
}

}  // namespace penstock::evm
