#pragma once

#include <chrono>
#include <cstdint>
#include <limits>
#include <span>
#include <string>

#include "base/error.h"

namespace penstock::devnet {

inline constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();

struct BlockRange {
  std::int64_t first = 0;
  std::int64_t last = -1;

  bool contains(std::int64_t number) const { return first <= number && number <= last; }
};

// The habits that decide what the chain holds, and so cannot change once it has blocks.
struct Shape {
  std::int64_t skip_every = 0;  // 0: every height has a block.
  bool refuses_skipped_heights = false;
  bool system_logs = false;
  bool lists_system_transactions = false;
  bool null_topics = false;
  bool full_blooms = false;

  bool skips(std::int64_t number) const {
    return skip_every > 0 && number > 0 && number % skip_every == 0;
  }
};

// How a node departs from an honest Ethereum node. The table in habits.cpp explains each member.
struct Habits {
  Shape shape;

  std::int64_t cut_logs = kUnlimited;
  bool stream_status = false;
  std::int64_t silent_range = kUnlimited;
  std::chrono::milliseconds late_logs{0};
  BlockRange log_hole;
  BlockRange filtered_hole;
  std::int64_t lagging_head = kUnlimited;
  std::int64_t lagging_answers = 0;
  bool ignores_block_hash = false;
  std::int64_t pruned_below = 0;
  std::int64_t bodies_pruned_below = 0;

  bool no_batches = false;
  bool no_get_logs = false;
  bool no_block_receipts = false;
  std::chrono::milliseconds rate_limit{0};

  bool null_lists = false;
  bool repeats_transaction = false;
  bool xdc_addresses = false;
  bool restarts_log_index = false;

  std::int64_t stuck_finality = kUnlimited;
  bool drops_orphans = false;
  bool no_debug_traces = false;
  bool no_parity_traces = false;
  bool cuts_traces = false;
  bool no_multicall = false;
  std::int64_t state_depth = kUnlimited;
};

// Where habits are set. Each place allows all that those before it do.
enum class Occasion : std::uint8_t { kRecordedChain, kRunningSimulation, kNewSimulation };

// Each text is NAME or NAME=ARGUMENT. Of two that set the same thing, the later holds.
Result<Habits> parse_habits(std::span<const std::string> texts, Occasion occasion);

// A line for each habit.
std::string describe_habits();

}  // namespace penstock::devnet
