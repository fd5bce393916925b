#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "evm/cache/chain_cache.h"
#include "evm/calls/contract_calls.h"

namespace penstock::evm {

// As call_contracts, but asks the node only for the results that `cache` lacks, and stores those.
// A call names its block's hash, so no fork and no reset can outdate one. `cache` may be null.
Result<std::vector<Returned>> call_contracts_once(RpcClient& node, ChainCache* cache,
                                                  std::span<const ContractCall> calls,
                                                  std::size_t per_multicall = kCallsPerMulticall);

}  // namespace penstock::evm
