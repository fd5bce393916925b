#include "evm/traces/accounting.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "evm/chain/networks.h"

namespace penstock::evm {
namespace {

constexpr std::int64_t kEthereum = 1;
constexpr std::int64_t kDaoFork = 1'920'000;
constexpr std::int64_t kByzantium = 4'370'000;
constexpr std::int64_t kConstantinople = 7'280'000;
constexpr std::int64_t kMerge = 15'537'394;
constexpr std::int64_t kShanghai = 17'034'870;
constexpr std::int64_t kSepoliaMerge = 1'450'409;
constexpr std::int64_t kBedrock = 105'235'063;
constexpr std::uint64_t kEther = 1'000'000'000'000'000'000;

constexpr std::int64_t kNever = Accounting::kNever;
constexpr auto kAccountings = std::to_array<Accounting>({
    {kEthereum, 0, kShanghai},
    {11155111, kSepoliaMerge, 0},
    {17000, 0, 0},   // Holesky
    {560048, 0, 0},  // Hoodi
    // The OP Stack: OP Mainnet, Base, Unichain, World Chain, Zora, Ink, and their test networks.
    {10, kBedrock, kNever},
    {8453, 0, kNever},
    {130, 0, kNever},
    {480, 0, kNever},
    {7777777, 0, kNever},
    {57073, 0, kNever},
    {11155420, 0, kNever},
    {84532, 0, kNever},
    {1301, 0, kNever},
    {763373, 0, kNever},
    // Gnosis and Chiado pay withdrawals in a token.
    {100, kNever, kNever},
    {10200, kNever, kNever},
    // Arbitrum, BNB, Polygon and Avalanche have none.
    {42161, kNever, kNever},
    {421614, kNever, kNever},
    {56, kNever, kNever},
    {137, kNever, kNever},
    {43114, kNever, kNever},
});

}  // namespace

Accounting Accounting::of(std::int64_t chain_id) {
  const auto* known = std::ranges::find(kAccountings, chain_id, &Accounting::chain_id);
  if (known != kAccountings.end()) return *known;
  return {chain_id, is_development_chain(chain_id) ? 0 : kNever};
}

bool Accounting::pays_miners(std::int64_t block) const {
  return chain_id == kEthereum && block > 0 && block < kMerge;
}

std::string Accounting::gaps_from(std::int64_t block) const {
  if (chain_id == kEthereum && block <= kDaoFork) {
    return fmt::format(
        "the balances of the genesis block have no rows, nor have those that the DAO fork moved in "
        "block {}",
        kDaoFork);
  }
  if (block >= known_from) return {};
  return fmt::format(
      "Penstock does not know how chain {} collects fees and mints its coin{}: a fee has no "
      "recipient, and coins that a bridge or the chain itself moves may have no row",
      chain_id, known_from == kNever ? "" : fmt::format(" before block {}", known_from));
}

std::vector<Payout> mining_rewards(const FullBlock& block,
                                   std::span<const FullBlockParser::Uncle> uncles) {
  const std::int64_t number = block.header.number;
  const std::uint64_t base = kEther * (number < kByzantium ? 5 : number < kConstantinople ? 3 : 2);
  std::vector<Payout> rewards{
      {"block", block.miner, {.limbs = {base + (base / 32 * uncles.size())}}}};
  for (const auto& uncle : uncles) {
    const auto eighths = static_cast<std::uint64_t>(std::clamp(uncle.number - number + 8, 0L, 8L));
    rewards.push_back({"uncle", uncle.miner, {.limbs = {base / 8 * eighths}}});
  }
  std::ranges::sort(rewards);
  return rewards;
}

}  // namespace penstock::evm
