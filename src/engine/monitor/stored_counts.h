#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "engine/plan/plan.h"

namespace penstock::engine {

// Counts dynamic tables' keys and sinks' dead letters on a thread of its own, since a database may
// be slow or away. Safe to call from several threads.
class StoredCounts {
 public:
  using Counts = std::map<std::string, std::int64_t>;  // By node.

  // Before the plan runs.
  explicit StoredCounts(const Plan& plan);

  // Counts that are at most two seconds old, or after a short wait the last ones known.
  Counts counts();

 private:
  using Clock = std::chrono::steady_clock;

  void count_when_asked(std::stop_token stop);

  std::span<const TableNode> tables_;
  std::vector<SinkNode> sinks_;  // Copies, which the run does not touch.
  std::mutex mutex_;
  std::condition_variable_any changed_;
  Counts counts_;
  std::optional<Clock::time_point> counted_at_;
  bool is_asked_ = false;
  std::jthread thread_;  // Last, so that it ends before the rest goes.
};

}  // namespace penstock::engine
