#pragma once

#include <memory>
#include <span>

#include "evm/chain/fetcher.h"
#include "evm/datasets/log_table.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// Both arguments must outlive the fetcher.
Result<std::unique_ptr<DatasetFetcher>> make_fetcher(RpcClient& node, const LogTable& table);

// The rows of logs that are in order and dated, and that all have some. It lacks `through` and
// `headers`.
Result<BlockBatch> batch_of_logs(const LogTable& table, std::span<const EventLog> logs);

}  // namespace penstock::evm
