#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/error.h"
#include "evm/logs/fetched_logs.h"
#include "evm/logs/log_query.h"
#include "evm/logs/log_sizer.h"
#include "evm/rpc/rpc_client.h"

// What is done with the answers of eth_getLogs, whether it was asked by number or by hash.
namespace penstock::evm {

// Some providers word a passing overload like a lasting fault, so once is not the last word.
inline constexpr int kAttempts = 3;

inline Cost cost_of(const Reply& reply) {
  return {static_cast<double>(reply.answers.size()), static_cast<double>(reply.bytes)};
}

std::size_t reply_limit(BlockSpan blocks);
std::unexpected<Error> error_for_logs(const RpcClient& node, const Answer& answer, BlockSpan asked);

// The first answer that is not a list of logs, if any.
const Answer* first_failure(std::span<const Answer> answers);

// Null mostly means "not yet", but some nodes send it for an empty list. Turns it into one once
// that seems to be so. True if that has yet to be confirmed, by headers that agree.
bool take_null_as_empty(RpcClient& node, std::span<Answer> answers, std::int64_t block);

enum class Remedy : std::uint8_t {
  kAskAgain,     // For less.
  kRescueBlock,  // The one block asked for is to be read from receipts.
  kUseReceipts,  // The blocks are now among the distrusted.
};

// Learns from an answer that holds no logs.
Result<Remedy> remedy_for(RpcClient& node, LogSizer& sizer, const Answer& answer, BlockSpan asked);

// Has `blocks` read from receipts from now on, and warns of that now and then.
void distrust(RpcClient& node, BlockSpan blocks, std::string_view cause);
void warn_of_receipts(RpcClient& node, std::string_view cause);

// Filters, orders and dates the logs given for `blocks`. Returns a block on which the node
// contradicts itself, if there is one.
Result<std::optional<std::int64_t>> sort_out(RpcClient& node, const LogQuery& query,
                                             BlockSpan blocks, FetchedLogs& fetched);

}  // namespace penstock::evm
