#pragma once

#include <memory>

#include "evm/chain/fetcher.h"
#include "evm/datasets/block_table.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// `node` must outlive the fetcher.
Result<std::unique_ptr<DatasetFetcher>> make_fetcher(RpcClient& node, BlockTable table);

}  // namespace penstock::evm
