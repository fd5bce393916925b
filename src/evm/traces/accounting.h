#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "evm/traces/full_block.h"

namespace penstock::evm {

// What is known of how a chain makes and collects its coin, which no trace shows.
struct Accounting {
  static constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();

  static Accounting of(std::int64_t chain_id);

  std::int64_t chain_id = 0;
  // From here on, fees and mints follow the rules of Ethereum or of the OP Stack.
  std::int64_t known_from = kNever;
  std::int64_t withdrawals_from = 0;  // In the native coin.

  // Only trace_block can then tell of rewards.
  bool may_have_other_rewards() const { return known_from == kNever; }
  bool is_op_stack() const { return known_from != kNever && withdrawals_from == kNever; }
  // Ethereum's, before the Merge.
  bool pays_miners(std::int64_t block) const;
  // What will not add up in a read from that block on, for people. Empty if all will.
  std::string gaps_from(std::int64_t block) const;
};

// For a block that pays miners.
std::vector<Payout> mining_rewards(const FullBlock& block,
                                   std::span<const FullBlockParser::Uncle> uncles);

}  // namespace penstock::evm
