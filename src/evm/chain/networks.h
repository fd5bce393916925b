#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace penstock::evm {

struct Network {
  std::string_view prefix;
  std::int64_t chain_id;
};

std::span<const Network> known_networks();

// The chain id that a dataset prefix stands for. Empty for a prefix that names a user's own chain.
std::optional<std::int64_t> chain_id_of(std::string_view prefix);

// The ids of anvil, Hardhat, Ganache and our devnet, which may stand in for any chain.
constexpr bool is_development_chain(std::int64_t chain_id) {
  return chain_id == 31337 || chain_id == 1337;
}

}  // namespace penstock::evm
