#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/log.h"
#include "engine/monitor/progress.h"
#include "engine/monitor/row_counter.h"
#include "engine/monitor/status.h"
#include "engine/monitor/stored_counts.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// Watches the run of a plan from outside, and never makes it wait. Safe to call from several
// threads.
class Monitor {
 public:
  // One second of the past.
  struct Moment {
    double rows_per_second = 0;  // Committed by all sinks.
    Lag lag;                     // The largest.
  };
  static constexpr std::size_t kMomentsKept = 300;

  // `log` is the run's. The plan must outlive it.
  Monitor(const Plan& plan, Log log);

  // Counting keys and dead letters takes queries, so it is done only while this is being called.
  Status status_with_counts();
  Status status() const;
  std::vector<Moment> history() const;
  // Empty if there is no such node.
  std::optional<RowCounter::Sample> sample(const std::string& node, std::uint64_t from) const;

  // Takes the run's outcome, which its status then shows.
  void end(const Result<>& outcome);
  // False if the run has not ended within that time.
  bool wait_for_end(std::chrono::milliseconds patience) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Reading {
    Clock::time_point at;
    Status status;
  };

  Status read() const;
  std::vector<NodeStatus> read_nodes(const RunStats::Facts& facts,
                                     std::vector<CallTally>& calls) const;
  void tick();

  const Plan& plan_;
  Log log_;
  std::chrono::system_clock::time_point started_at_ = std::chrono::system_clock::now();
  StoredCounts stored_counts_;
  mutable ProgressMeter meter_;
  mutable std::mutex mutex_;
  mutable std::condition_variable ended_;
  bool has_ended_ = false;
  std::optional<ActiveError> fatal_error_;
  std::deque<Reading> readings_;  // The last few seconds', from which rates come.
  std::deque<Moment> history_;
  bool is_over_budget_ = false;
  std::jthread thread_;  // Last, so that it ends before the rest goes.
};

}  // namespace penstock::engine
