#pragma once

#include <memory>

#include "evm/block_table.h"
#include "evm/feed.h"
#include "evm/rpc_client.h"

namespace penstock::evm {

// `node` must outlive the feed.
Result<std::unique_ptr<Feed>> make_feed(RpcClient& node, BlockTable table);

}  // namespace penstock::evm
