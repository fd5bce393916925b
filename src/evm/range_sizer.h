#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace penstock::evm {

// Chooses how many blocks to ask logs for at once, from how dense the last replies were and from
// what the provider has refused.
class RangeSizer {
 public:
  static constexpr std::int64_t kMaxBlocks = 500'000;
  static constexpr std::int64_t kTargetLogs = 9'000;  // Many providers refuse above 10,000.
  static constexpr std::int64_t kTargetBytes = std::int64_t{8} << 20U;

  std::int64_t blocks() const { return blocks_; }
  // How often in a row a single block has been refused as too large.
  int single_block_refusals() const { return single_block_refusals_; }

  void accepted(std::int64_t blocks, std::size_t logs, std::size_t bytes);
  // Takes the provider's suggestion if it is smaller than `blocks`; otherwise undoes the last
  // probe, or halves.
  void failed(std::int64_t blocks, std::optional<std::int64_t> suggested);
  void single_block_refused() { ++single_block_refusals_; }

 private:
  std::int64_t blocks_ = 32;
  // A refusal may be due to a fixed limit or to a passing cause, so the ceiling is raised after
  // `patience_` successes at it. Each refusal makes those probes rarer.
  std::int64_t ceiling_ = kMaxBlocks;
  std::int64_t proven_ceiling_ = 0;  // What it was raised from.
  int patience_ = 1;
  int successes_ = 0;
  int single_block_refusals_ = 0;
};

}  // namespace penstock::evm
