#pragma once

// Multicall3's aggregate3, which runs many calls in one.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "evm/abi/types.h"
#include "evm/calls/contract_calls.h"

namespace penstock::evm {

inline constexpr std::string_view kMulticall3 = "0xca11bde05977b3631167028862be2a173976ca11";

const abi::Function& aggregate3();

// With a prefix. Any of the calls may fail.
std::string encode_multicall(std::span<const ContractCall* const> calls);
// Empty unless the digits are that many results.
std::optional<std::vector<Returned>> decode_multicall(std::string_view digits, std::size_t count);

}  // namespace penstock::evm
