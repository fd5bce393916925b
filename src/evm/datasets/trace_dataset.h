#pragma once

#include <memory>

#include "evm/chain/fetcher.h"
#include "evm/datasets/trace_table.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// Both arguments must outlive the fetcher.
Result<std::unique_ptr<DatasetFetcher>> make_fetcher(RpcClient& node, const TraceTable& table);

// Fails if the wanted rows need traces and the node has no method for them, tried on that block.
Result<> check_traces(RpcClient& node, const TraceTable& table, std::int64_t block);

}  // namespace penstock::evm
