#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "base/log.h"
#include "connector/partitions.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// `source` is a partitioned one.
Shard shard_of(const SourceNode& source, std::int32_t partition);

// The time for which this process holds one partition. On a thread of its own, it runs the part of
// the plan that the partition feeds. The dynamic tables must be loaded.
class PartitionTask {
 public:
  PartitionTask(const Plan& plan, const SourceNode& source, std::int32_t partition,
                Membership& membership, const Log& log);
  PartitionTask(const PartitionTask&) = delete;
  PartitionTask& operator=(const PartitionTask&) = delete;
  ~PartitionTask();

  // The sinks commit what they hold first.
  void ask_to_end() { thread_.request_stop(); }
  bool is_running() const;
  bool has_ended() const { return has_ended_; }
  // Once it has ended: `stopped` if it was asked to, and a success if a sink has had enough.
  const Result<>& outcome() const { return outcome_; }

  // The offset before which every sink has confirmed everything, once that is known.
  std::optional<std::int64_t> confirmed_offset() const;
  void note_end(std::int64_t offset);
  // Shows what it is retrying among the whole run's active errors.
  void pass_on_errors();

 private:
  Result<> hold(std::stop_token stop);
  Plan part_from(std::int64_t offset) const;

  const Plan& plan_;
  const SourceNode& source_;
  std::int32_t partition_;
  Membership& membership_;
  std::string label_;
  Log whole_log_;
  Log log_;
  std::shared_ptr<RunStats> run_stats_;
  std::string trouble_;
  Result<> outcome_;
  std::atomic<bool> has_ended_ = false;
  std::jthread thread_;  // Last, so that it ends before the rest goes.
};

}  // namespace penstock::engine
