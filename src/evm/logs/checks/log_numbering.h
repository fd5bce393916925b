#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "evm/chain/block.h"
#include "evm/rpc/rpc_client.h"

// A log's index is part of its row's id, and counts through the block on most chains. Some start
// again in each transaction, or repeat one. Such a block's logs are numbered anew, which takes all
// of them: only then is an id the same whatever the filter was.
namespace penstock::evm {

// `whole` is one block's logs. Changes no index unless two are equal, and says whether it did.
bool renumber(std::vector<EventLog>& whole);

// Learns how the node numbers logs, from those of a block that it `answered`, and all that it has.
void learn_numbering(RpcClient& node, std::span<const EventLog> answered,
                     std::span<const EventLog> whole);

// False once it is known, or a few whole blocks have not shown it.
bool is_numbering_in_question(const RpcClient& node);
// While it is, those of the blocks of `logs` that are likeliest to show it, the best first.
std::vector<std::int64_t> blocks_to_show_numbering(const RpcClient& node,
                                                   std::span<const EventLog> logs);

// The blocks of ordered `logs` that have to be numbered anew.
std::vector<std::int64_t> blocks_to_renumber(const RpcClient& node, std::span<const EventLog> logs);

}  // namespace penstock::evm
