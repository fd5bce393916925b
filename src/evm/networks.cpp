#include "evm/networks.h"

#include <algorithm>
#include <array>

namespace penstock::evm {
namespace {

constexpr auto kNetworks = std::to_array<Network>({
    {"0g", 16661},
    {"arbitrum", 42161},
    {"arbitrum_one", 42161},
    {"arbitrum_sepolia", 421614},
    {"arc_mainnet", 5042},
    {"arc_testnet", 5042002},
    {"avalanche", 43114},
    {"base", 8453},
    {"base_sepolia", 84532},
    {"blast", 81457},
    {"bsc", 56},
    {"celo", 42220},
    {"ethereum", 1},
    {"ethereum_sepolia", 11155111},
    {"fantom", 250},
    {"gnosis", 100},
    {"ink_sepolia", 763373},
    {"linea", 59144},
    {"mantle", 5000},
    {"matic", 137},
    {"optimism", 10},
    {"robinhood_testnet", 46630},
    {"scroll_mainnet", 534352},
    {"unichain", 130},
    {"unichain_testnet", 1301},
    {"worldchain", 480},
    {"zksync", 324},
    {"zora", 7777777},
});

}  // namespace

std::span<const Network> known_networks() { return kNetworks; }

std::optional<std::int64_t> chain_id_of(std::string_view prefix) {
  const auto* found = std::ranges::find(kNetworks, prefix, &Network::prefix);
  if (found == kNetworks.end()) return std::nullopt;
  return found->chain_id;
}

}  // namespace penstock::evm
