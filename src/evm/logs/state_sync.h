#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "evm/chain/block.h"
#include "evm/keccak.h"
#include "evm/rpc/rpc_client.h"

// Polygon adds the logs of its bridge to a block after all transactions, under a transaction hash
// made from the block's. Most nodes number them on from the others, but some start again from 0.
namespace penstock::evm {

bool has_state_sync(const RpcClient& node);
std::string state_sync_transaction(const Keccak& keccak, std::int64_t block,
                                   std::string_view block_hash);

// On Polygon, numbers such logs on from the others of their block. Unless `is_whole` says that
// `logs` has all of a block's, that takes a call for them. Returns a block for which the node
// failed that call or contradicted itself, if there is one.
Result<std::optional<std::int64_t>> number_state_sync_logs(
    RpcClient& node, std::span<EventLog> logs, const std::function<bool(std::int64_t)>& is_whole);

}  // namespace penstock::evm
