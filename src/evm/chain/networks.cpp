#include "evm/chain/networks.h"

#include <array>
#include <string>

#include "base/text/text.h"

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

// What people call those chains besides, so that a wrong endpoint is refused under any of them.
constexpr auto kCommonNames = std::to_array<Network>({
    {"amoy", 80002},
    {"arb", 42161},
    {"avax", 43114},
    {"binance", 56},
    {"bnb", 56},
    {"eth", 1},
    {"ftm", 250},
    {"ink", 57073},
    {"op", 10},
    {"polygon", 137},
    {"polygon_amoy", 80002},
    {"polygon_pos", 137},
    {"scroll", 534352},
    {"sepolia", 11155111},
    {"xdai", 100},
    {"zksync_era", 324},
});

}  // namespace

std::span<const Network> known_networks() { return kNetworks; }

std::optional<std::int64_t> chain_id_of(std::string_view prefix) {
  const std::string name = ascii_lower(prefix);
  for (const auto networks : {known_networks(), std::span<const Network>(kCommonNames)}) {
    for (const Network& network : networks) {
      if (name == network.prefix || name == std::string(network.prefix) + "_mainnet") {
        return network.chain_id;
      }
    }
  }
  return std::nullopt;
}

}  // namespace penstock::evm
