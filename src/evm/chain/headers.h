#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "evm/chain/block.h"
#include "evm/rpc/rpc_client.h"

// Headers by number. A height that a parent link proves to have no block, as on Filecoin, gets one
// that stands in for it: see BlockHeader::is_skipped.
namespace penstock::evm {

Result<Exchange> ask_for_headers(RpcClient& node, std::span<const std::int64_t> numbers);
// One for each number. Empty if the node lacks any of the blocks. `asked` is for the same numbers.
Result<std::optional<std::vector<BlockHeader>>> fetch_headers(RpcClient& node,
                                                              std::span<const std::int64_t> numbers,
                                                              std::optional<Exchange> asked = {});
Result<std::optional<BlockHeader>> fetch_header(RpcClient& node, std::int64_t number);

// Whether each is the child of the one before.
bool are_linked(std::span<const BlockHeader> headers);

// For a number that the node has just answered with no block. Empty unless that is proved right.
Result<std::optional<BlockHeader>> skipped_height(RpcClient& node, std::int64_t number);

}  // namespace penstock::evm
