#pragma once

#include <memory>

#include "evm/chain/fetcher.h"
#include "evm/datasets/log_table.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// Both arguments must outlive the fetcher.
Result<std::unique_ptr<DatasetFetcher>> make_fetcher(RpcClient& node, const LogTable& table);

}  // namespace penstock::evm
