#include "evm/rpc/track_record.h"

#include <algorithm>
#include <bit>

namespace penstock::evm {
namespace {

// Also the most that is ever saved up.
constexpr Cost kGrantAfterHole{.calls = 1024, .bytes = 64e6};
constexpr double kShareWhenWatched = 1;
constexpr unsigned kTiesAlwaysSuspect = 4;

}  // namespace

bool looks_like_a_cap(std::size_t logs) {
  return logs >= 100 && (logs % 50 == 0 || std::has_single_bit(logs));
}

void TrackRecord::earn(Cost of_reading) {
  const Cost earned = of_reading * (is_watched() ? kShareWhenWatched : kShare);
  allowance_ = {std::min(allowance_.calls + earned.calls, kGrantAfterHole.calls),
                std::min(allowance_.bytes + earned.bytes, kGrantAfterHole.bytes)};
}

void TrackRecord::caught(bool is_hole) {
  ++times_caught_;
  widest_range = 1;
  most_logs_ = 0;
  const Cost least = is_hole ? kGrantAfterHole : kGrant;
  allowance_ = {std::max(allowance_.calls, least.calls), std::max(allowance_.bytes, least.bytes)};
}

bool TrackRecord::may_be_cut(std::size_t logs) const {
  if (logs != most_logs_) return logs > most_logs_;
  return is_watched() || times_at_most_ <= kTiesAlwaysSuspect ||
         std::has_single_bit(times_at_most_);
}

void TrackRecord::answered(std::size_t logs) {
  if (logs > most_logs_) times_at_most_ = 0;
  most_logs_ = std::max(most_logs_, logs);
  if (logs == most_logs_) ++times_at_most_;
}

void TrackRecord::answered_range(std::int64_t blocks) {
  widest_range = std::max(widest_range, blocks);
}

void TrackRecord::served(std::int64_t block) { lowest_served = std::min(lowest_served, block); }

}  // namespace penstock::evm
