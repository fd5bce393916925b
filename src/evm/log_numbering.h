#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "evm/block.h"
#include "evm/fetched_logs.h"
#include "evm/rpc_client.h"

// A log's index is part of its row's id, and counts through the block on most chains. Some start
// again in each transaction, or repeat one. Such a block's logs are numbered anew, which takes all
// of them: only then is an id the same whatever the filter was.
namespace penstock::evm {

// `whole` is one block's logs. Changes no index unless two are equal, and says whether it did.
bool renumber(std::vector<EventLog>& whole);

// Learns how the node numbers logs, from those of a block that it `answered`, and all that it has.
void learn_numbering(RpcClient& node, std::span<const EventLog> answered,
                     std::span<const EventLog> whole);

// A block that is likely to show the numbering, while that is unknown. It counts as looked at.
std::optional<std::int64_t> block_to_show_numbering(RpcClient& node, const FetchedLogs& fetched);

// The blocks of ordered `logs` that have to be numbered anew.
std::vector<std::int64_t> blocks_to_renumber(const RpcClient& node, std::span<const EventLog> logs);

}  // namespace penstock::evm
