#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "devnet/chain.h"
#include "devnet/habits.h"

namespace penstock::devnet {

struct NodeSettings {
  std::int64_t chain_id = 31'337;
  std::int64_t finality_depth = 64;
  std::int64_t max_logs = 10'000;  // In one answer to eth_getLogs.
};

// Whether a client meets the node's habits.
enum class Manner : std::uint8_t { kHabitual, kTruthful };

// A node at one moment, as one client meets it.
struct View {
  std::shared_ptr<const Chain> chain;
  Habits habits;
  std::int64_t first_late_block = kUnlimited;  // From here on, logs and receipts are not ready.
  bool is_rate_limited = false;
};

// Holds the current chain and habits. Safe to use from any thread.
class Node {
 public:
  Node(std::shared_ptr<const Chain> chain, const NodeSettings& settings, const Habits& habits);

  const NodeSettings& settings() const { return settings_; }
  View view(Manner manner) const;

  // These return the new head.
  std::int64_t mine(std::int64_t blocks);
  Result<std::int64_t> reorg(std::int64_t depth);
  Result<std::int64_t> revert(std::int64_t blocks);

  // Those that shape the chain stay.
  Result<> replace_habits(std::span<const std::string> texts);
  // Uses up one of the answers of lagging-logs; false if none is left.
  bool take_lagging_answer();

  void count_log_query() { ++log_queries_; }
  std::int64_t log_queries() const { return log_queries_; }

 private:
  using Clock = std::chrono::steady_clock;

  // The blocks from `first` on were new at `time`.
  struct Arrival {
    std::int64_t first = 0;
    Clock::time_point time;
  };

  std::int64_t move_to(std::shared_ptr<const Chain> next);
  bool is_late(const Arrival& arrival) const;

  NodeSettings settings_;
  std::atomic<std::int64_t> log_queries_ = 0;
  mutable std::mutex mutex_;
  std::shared_ptr<const Chain> chain_;
  Habits habits_;
  Clock::time_point habits_set_ = Clock::now();
  std::vector<Arrival> arrivals_;  // Kept only under late-logs.
};

}  // namespace penstock::devnet
