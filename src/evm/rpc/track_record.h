#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

namespace penstock::evm {

// What something costs at a node.
struct Cost {
  double calls = 0;
  double bytes = 0;

  bool covers(Cost other) const { return calls >= other.calls && bytes >= other.bytes; }
  Cost operator*(double factor) const { return {calls * factor, bytes * factor}; }
  Cost operator-(Cost other) const { return {calls - other.calls, bytes - other.bytes}; }
  Cost& operator+=(Cost other) { return *this = {calls + other.calls, bytes + other.bytes}; }
  Cost& operator-=(Cost other) { return *this = *this - other; }
};

// Reading a whole block is too dear to suspect a cap below this.
inline constexpr std::size_t kLowestCap = 10;

// For where a closer look costs too much to take at every answer that is the fullest so far.
bool looks_like_a_cap(std::size_t logs);

// How one endpoint's logs have stood up to checks, and how much may be spent on more of them.
//
// The allowance starts with a grant and grows by a share of what reading costs, which keeps an
// honest node cheap. Checks that must be made overdraw it.
class TrackRecord {
 public:
  static constexpr Cost kGrant{.calls = 44, .bytes = 3e6};
  static constexpr double kShare = 0.2;

  Cost allowance() const { return allowance_; }
  void earn(Cost of_reading);
  void spend(Cost cost) { allowance_ -= cost; }

  int times_caught() const { return times_caught_; }
  bool is_watched() const { return times_caught_ > 0; }
  // It gave too few logs, so its limits may have changed and must be tested anew. If that is a hole
  // in what it has, sampling gets a large new grant.
  void caught(bool is_hole);

  // No cap on an answer lies below the most that one has held. Reaching that number again is
  // suspect at first, and then ever more rarely, as blocks of an even size make it the rule.
  bool may_be_cut(std::size_t logs) const;
  // The fullest call of a range or batch that was believed.
  void answered(std::size_t logs);
  void answered_range(std::int64_t blocks);
  void served(std::int64_t block);

  std::int64_t widest_range = 1;  // That has been answered to its end.
  std::int64_t lowest_served = std::numeric_limits<std::int64_t>::max();   // Logs or receipts.
  std::int64_t lowest_checked = std::numeric_limits<std::int64_t>::max();  // Of a range's start.
  std::optional<std::int64_t> first_proven;  // Earlier ones of the recent blocks are only sampled.

 private:
  Cost allowance_ = kGrant;
  int times_caught_ = 0;
  std::size_t most_logs_ = 0;
  unsigned times_at_most_ = 0;
};

}  // namespace penstock::evm
