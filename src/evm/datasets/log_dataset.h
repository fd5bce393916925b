#pragma once

#include <memory>

#include "evm/chain/fetcher.h"
#include "evm/datasets/log_table.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// Both arguments must outlive the feed.
Result<std::unique_ptr<DatasetFetcher>> make_feed(RpcClient& node, const LogTable& table);

}  // namespace penstock::evm
