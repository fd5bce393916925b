#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace penstock::evm {

// Chooses how many blocks to ask logs for at once, from how dense the last replies were and from
// what the provider has refused.
class RangeSizer {
 public:
  static constexpr std::int64_t kMaxBlocks = 2'000'000;
  static constexpr std::int64_t kMaxSparseBlocks = 8'000'000;
  static constexpr std::int64_t kTargetLogs = 9'000;  // Many providers refuse above 10,000.
  static constexpr std::int64_t kTargetBytes = std::int64_t{8} << 20U;

  std::int64_t blocks() const { return blocks_; }
  // For other filters: the same ceiling, but no opinion on density.
  RangeSizer restarted() const;

  // For the history of a few keys, which is sparse as a rule: begins wider, and widens faster and
  // further.
  RangeSizer for_sparse_logs(bool are_sparse) const;

  // `logs` counts the fullest call's, since limits on results apply to each call.
  void accepted(std::int64_t blocks, std::size_t logs, std::size_t bytes);
  // Takes the provider's suggestion if it is smaller than `blocks`; otherwise undoes the last
  // probe, or halves.
  void failed(std::int64_t blocks, std::optional<std::int64_t> suggested);
  // The same, for a range with too many logs. That ceiling lifts as soon as logs thin out.
  void overflowed(std::int64_t blocks, std::optional<std::int64_t> suggested);
  // The failures were due to one block, which is now behind.
  void obstacle_passed() { patience_ = 1; }

 private:
  static constexpr std::int64_t kFirstBlocks = 32;

  std::int64_t blocks_ = kFirstBlocks;
  bool is_sparse_ = false;
  // A refusal may be due to a fixed limit or to a passing cause, so the ceiling is raised after
  // `patience_` successes at it. Each refusal makes those probes rarer.
  std::int64_t ceiling_ = kMaxSparseBlocks;
  std::int64_t proven_ceiling_ = 0;  // What it was raised from.
  int patience_ = 1;
  int successes_ = 0;
  std::optional<std::size_t> most_logs_;  // In one call, since an overflow set the ceiling.
};

}  // namespace penstock::evm
