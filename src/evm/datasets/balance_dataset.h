#pragma once

#include <memory>

#include "evm/cache/chain_cache.h"
#include "evm/chain/fetcher.h"
#include "evm/datasets/balance_table.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// `logs` fetches the table's. The other arguments must outlive the fetcher; `cache` may be null.
Result<std::unique_ptr<DatasetFetcher>> make_fetcher(RpcClient& node, const BalanceTable& table,
                                                     std::unique_ptr<DatasetFetcher> logs,
                                                     ChainCache* cache);

}  // namespace penstock::evm
