#pragma once

#include <memory>

#include "evm/chain/fetcher.h"
#include "evm/datasets/balance_table.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// Both arguments must outlive the fetcher.
Result<std::unique_ptr<DatasetFetcher>> make_fetcher(RpcClient& node, const BalanceTable& table);

}  // namespace penstock::evm
