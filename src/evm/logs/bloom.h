#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "evm/chain/block.h"
#include "evm/keccak.h"
#include "evm/logs/log_filter.h"

namespace penstock::evm {

// Zero for anything but "0x" and 512 hex digits.
Bloom parse_bloom(std::string_view text);
// So few bits are set that a match is seldom by chance. Mainnet's blooms are far from that.
bool is_sparse(const Bloom& bloom);
// Whether `logs` account for every bit of `bloom`.
bool explains(const Keccak& keccak, std::span<const EventLog> logs, const Bloom& bloom);

// Tells from a header whether its block may have a log that passes one of some filters.
class BloomTest {
 public:
  // A longer list matches nearly every bloom anyway, and is taken to.
  static constexpr std::size_t kMaxValues = 4096;

  BloomTest(const Keccak& keccak, std::span<const LogFilter> filters);

  // True for a block with transactions and a zero bloom, since some chains send no other.
  bool may_match(const BlockHeader& header) const;

 private:
  using Bits = std::array<std::uint16_t, 3>;

  struct Pattern {
    BlockSpan blocks;
    std::vector<std::vector<Bits>> lists;  // A log has one value of each.
  };

  std::vector<Pattern> patterns_;
};

}  // namespace penstock::evm
