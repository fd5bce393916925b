#pragma once

#include <memory>

#include "evm/feed.h"
#include "evm/log_table.h"
#include "evm/rpc_client.h"

namespace penstock::evm {

// Both arguments must outlive the feed.
Result<std::unique_ptr<Feed>> make_feed(RpcClient& node, const LogTable& table);

}  // namespace penstock::evm
