#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "evm/range_sizer.h"

namespace penstock::evm {

// The blocks from `first` to `last`; at first, none.
struct BlockSpan {
  std::int64_t first = 0;
  std::int64_t last = -1;

  std::int64_t size() const { return last - first + 1; }
  bool holds(std::int64_t block) const { return block >= first && block <= last; }
};

// What one endpoint has taught about fetching logs and receipts, kept for the next reader.
class LogMemory {
 public:
  enum class Setback : std::uint8_t { kLogsFailed, kLogsDoubted, kLogsClashed, kReceiptsFailed };

  static constexpr std::size_t kMaxEntries = 64;  // Of each kind; the oldest goes first.

  // Density belongs to the filters, so sizers are kept by LogQuery::likeness. Filters not seen
  // before start small, under the provider's limit on blocks.
  RangeSizer sizer_for(std::size_t likeness) const;
  void keep_sizer(std::size_t likeness, const RangeSizer& sizer);
  void keep_block_limit(const RangeSizer& sizer) { for_new_filters_ = sizer.restarted(); }

  // Returns how often this has now happened at `block`.
  int count(Setback setback, std::int64_t block);
  std::vector<std::int64_t> blocks_with(Setback setback) const;

  std::size_t max_filter_values = 1000;  // In one place of one call.
  bool has_block_receipts = true;
  bool indexes_follow_list = true;  // A log's transaction index is a place in its block's list.
  BlockSpan distrusted;             // The node's logs for these blocks were wrong time and again.

 private:
  RangeSizer for_new_filters_;
  std::vector<std::pair<std::size_t, RangeSizer>> sizers_;
  std::vector<std::pair<std::pair<Setback, std::int64_t>, int>> setbacks_;
};

}  // namespace penstock::evm
