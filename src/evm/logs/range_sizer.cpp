#include "evm/logs/range_sizer.h"

#include <algorithm>

namespace penstock::evm {
namespace {

constexpr std::int64_t kMaxGrowth = 8;
constexpr std::int64_t kMaxSparseGrowth = 64;
constexpr std::int64_t kFirstSparseBlocks = 512;
constexpr int kMaxPatience = 64;
constexpr int kBoldPatience = 2;

std::int64_t blocks_to_reach(std::int64_t target, std::int64_t blocks, std::size_t seen) {
  return seen == 0 ? RangeSizer::kMaxSparseBlocks
                   : blocks * target / static_cast<std::int64_t>(seen);
}

}  // namespace

RangeSizer RangeSizer::restarted() const {
  RangeSizer sizer = *this;
  sizer.blocks_ = std::min(kFirstBlocks, ceiling_);
  return sizer;
}

RangeSizer RangeSizer::for_sparse_logs(bool are_sparse) const {
  RangeSizer sizer = *this;
  sizer.is_sparse_ = are_sparse;
  if (are_sparse && blocks_ == kFirstBlocks) sizer.blocks_ = std::min(kFirstSparseBlocks, ceiling_);
  return sizer;
}

void RangeSizer::accepted(std::int64_t blocks, std::size_t logs, std::size_t bytes) {
  if (most_logs_) {
    most_logs_ = std::max(*most_logs_, logs);
    if (logs * kMaxGrowth < *most_logs_) obstacle_passed();
  }
  if (blocks >= ceiling_ && ++successes_ >= patience_) {
    // Small steps close in on a fixed limit; once several have passed, there seems to be none.
    const std::int64_t step = patience_ > kBoldPatience ? 1 + (ceiling_ / 4) : ceiling_;
    proven_ceiling_ = ceiling_;
    ceiling_ = std::min(ceiling_ + step, kMaxSparseBlocks);
    patience_ = std::max(patience_ / 2, 1);
    successes_ = 0;
  }
  const std::int64_t growth = is_sparse_ ? kMaxSparseGrowth : kMaxGrowth;
  blocks_ = std::max<std::int64_t>(
      1, std::min({blocks_to_reach(kTargetLogs, blocks, logs),
                   blocks_to_reach(kTargetBytes, blocks, bytes), std::max(blocks_, blocks * growth),
                   ceiling_, is_sparse_ ? kMaxSparseBlocks : kMaxBlocks}));
}

void RangeSizer::failed(std::int64_t blocks, std::optional<std::int64_t> suggested) {
  const bool usable = suggested && *suggested >= 1 && *suggested < blocks;
  const std::int64_t proven = proven_ceiling_ < blocks ? proven_ceiling_ : 0;
  ceiling_ = usable ? *suggested : std::max<std::int64_t>({proven, blocks / 2, 1});
  blocks_ = std::min(blocks_, ceiling_);
  patience_ = std::min(4 * patience_, kMaxPatience);
  successes_ = 0;
  most_logs_.reset();
}

void RangeSizer::overflowed(std::int64_t blocks, std::optional<std::int64_t> suggested) {
  failed(blocks, suggested);
  most_logs_ = 0;
}

}  // namespace penstock::evm
