#pragma once

#include "evm/rpc/rpc_client.h"
#include "evm/traces/full_block.h"

namespace penstock::evm {

// Since Cancun, a contract that self-destructs in its own favour keeps its coins. Nodes built on
// revm then repeat the transaction's last transfer as the self-destruct, which would credit it
// twice, or leave the frame blank. This makes such frames move nothing. Where one could be real, it
// asks for the balances.
Result<> correct_phantoms(RpcClient& node, FullBlock& block);

}  // namespace penstock::evm
