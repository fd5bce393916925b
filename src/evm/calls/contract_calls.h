#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// A longer result counts as a failure, since any contract can make one.
inline constexpr std::size_t kMaxReturnedBytes = std::size_t{1} << 20U;
inline constexpr std::size_t kMaxBytesOfAllResults = std::size_t{512} << 20U;
inline constexpr std::size_t kCallsPerMulticall = 500;

// A read of a contract at the end of a block. All hex is in lower case, with its "0x".
struct ContractCall {
  std::int64_t block = 0;
  std::string block_hash;
  std::string to;
  std::string data;
  std::size_t kept_bytes = kMaxReturnedBytes;  // The result is cut there.
};

// As hex digits, without a prefix: none from an address without code. Empty if the call failed.
using Returned = std::optional<std::string>;

// Adds the result's bytes to `total`. Fails past kMaxBytesOfAllResults.
Result<> count_bytes(const Returned& result, std::size_t& total);

// One result for each call. Whatever is the node's failure and not the contract's is an error, of
// the kind kNoBlock if it lacks a block. With `per_multicall` below 2, each call goes on its own.
// `limited` gets the places of those that failed at the node's limit on gas or on a reply's size.
Result<std::vector<Returned>> call_contracts(RpcClient& node, std::span<const ContractCall> calls,
                                             std::size_t per_multicall = kCallsPerMulticall,
                                             std::set<std::size_t>* limited = nullptr);

}  // namespace penstock::evm
