#pragma once

#include <optional>
#include <string>

#include "connector/source.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::sources {

// Empty unless the node has the transaction in a block of its canonical chain.
Result<std::optional<connector::MinedTransaction>> search_transaction(evm::RpcClient& node,
                                                                      const std::string& hash);

}  // namespace penstock::sources
