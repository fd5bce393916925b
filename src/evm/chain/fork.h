#pragma once

#include <optional>

#include "base/error.h"
#include "evm/chain/block.h"
#include "evm/chain/chain.h"

namespace penstock::evm {

// `cursor` if its block is on the node's chain, or else the newest block before it that is known to
// be. Empty if the node is behind, since only a differing hash proves a fork. Fails for good if the
// fork reaches a final block.
Result<std::optional<ChainCursor>> find_surviving(Chain& chain, RpcClient& node,
                                                  const ChainCursor& cursor,
                                                  const BlockHeader& head);

// The passing error for a node that keeps saying "not yet", with the cause if one has been noted.
std::unexpected<Error> node_is_behind(RpcClient& node, std::int64_t head, std::int64_t wanted);

}  // namespace penstock::evm
