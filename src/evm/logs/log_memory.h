#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "evm/chain/block.h"
#include "evm/logs/log_filter.h"
#include "evm/logs/range_sizer.h"

namespace penstock::evm {

// A log that the node is known to have, and a filter that few others pass.
struct Canary {
  LogFilter filter;
  std::int64_t block = 0;
};

// What one endpoint has taught about fetching logs and receipts, kept for the next reader.
class LogMemory {
 public:
  enum class Setback : std::uint8_t {
    kLogsFailed,
    kLogsNull,
    kLogsDoubted,
    kHashFailed,
    kCanaryFailed,
    kReadingBegan,
    kReceiptsFailed,
    kReceiptsLate,
    kBlockUnavailable,
    kTracesFailed,
  };
  enum class Numbering : std::uint8_t { kUnknown, kAcrossBlock, kRestarts };

  static constexpr std::size_t kMaxEntries = 64;  // Of each kind; the oldest goes first.

  // Density belongs to the filters, so sizers are kept by LogQuery::likeness. Filters not seen
  // before start small, under the provider's limit on blocks.
  RangeSizer sizer_for(std::size_t likeness) const;
  void keep_sizer(std::size_t likeness, const RangeSizer& sizer);
  void keep_block_limit(const RangeSizer& sizer) { for_new_filters_ = sizer.restarted(); }

  // Returns how often this has now happened at `block`.
  int count(Setback setback, std::int64_t block);
  int times(Setback setback, std::int64_t block) const;
  std::vector<std::int64_t> blocks_with(Setback setback) const;

  // The blocks are to be read from receipts. If they follow the last such, more are, so that a long
  // hole is not found anew every few blocks.
  void distrust(BlockSpan blocks);

  std::size_t max_filter_values = 1000;  // In one place of one call.
  int get_logs_refusals = 0;             // As a method that is not offered.
  int hash_failures = 0;                 // Where the same blocks were then served by number.
  bool null_is_empty = false;
  bool has_block_receipts = true;
  bool has_given_receipts = false;
  int blocks_without_receipts = 0;  // Since it last gave any.
  bool never_gives_receipts = false;
  bool has_system_blocks = false;  // With transactions, but a zero bloom and no receipt.
  int loose_blooms = 0;            // In a row, with more bits than their logs accounted for.
  int vain_waits = 0;              // For a block's receipts, which then came singly.
  bool refuses_unfiltered_logs = false;
  bool indexes_follow_list = true;  // A log's transaction index is a place in its block's list.
  Numbering numbering = Numbering::kUnknown;  // Of log indexes.
  int numbering_looks = 0;
  BlockSpan distrusted;
  std::vector<Canary> canaries;  // The oldest and the newest, which may be one.

 private:
  RangeSizer for_new_filters_;
  std::vector<std::pair<std::size_t, RangeSizer>> sizers_;
  std::vector<std::pair<std::pair<Setback, std::int64_t>, int>> setbacks_;
};

}  // namespace penstock::evm
