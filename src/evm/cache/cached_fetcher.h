#pragma once

#include <memory>

#include "evm/cache/chain_cache.h"
#include "evm/chain/fetcher.h"
#include "evm/datasets/table.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// The table's fetcher. It asks the node only for the history that `cache` lacks, and stores there
// what it reads. The arguments must outlive it. `cache` may be null.
Result<std::unique_ptr<DatasetFetcher>> make_cached_fetcher(RpcClient& node, const Table& table,
                                                            ChainCache* cache);

}  // namespace penstock::evm
