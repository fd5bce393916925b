#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "evm/range_sizer.h"

namespace penstock::evm {

// What one endpoint has taught about fetching logs and receipts, kept for the next reader.
class LogMemory {
 public:
  enum class Setback : std::uint8_t { kLogsFailed, kLogsDoubted, kReceiptsFailed };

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
  // Blocks among which the node keeps leaving out logs.
  std::int64_t first_distrusted = 0;
  std::int64_t last_distrusted = -1;

 private:
  RangeSizer for_new_filters_;
  std::vector<std::pair<std::size_t, RangeSizer>> sizers_;
  std::vector<std::pair<std::pair<Setback, std::int64_t>, int>> setbacks_;
};

}  // namespace penstock::evm
