#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/log.h"
#include "connector/partitions.h"
#include "engine/group/partition_task.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// This process in the group of one source: it runs the partitions that it is given, and keeps the
// group's offsets. Driven by one thread, which never waits for a sink in `step`.
class GroupConsumer {
 public:
  GroupConsumer(const Plan& plan, const SourceNode& source, std::unique_ptr<Membership> membership,
                Log log);
  GroupConsumer(const GroupConsumer&) = delete;
  GroupConsumer& operator=(const GroupConsumer&) = delete;
  ~GroupConsumer();

  // Before the first step: waits for its partitions, and fails unless they are all.
  Result<> insist_on_being_alone(std::stop_token stop);
  // Then forgets every position in them.
  Result<> start_over(std::stop_token stop);

  // Takes a moment. True once a sink has had enough.
  Result<bool> step();
  // It has joined, and is moving the rows of all its partitions, if it has any.
  bool is_running() const;

  void ask_to_end();
  // Then waits for the sinks, and tells the group how far they came.
  Result<> finish();

 private:
  using Clock = std::chrono::steady_clock;

  Result<std::optional<Rebalance>> poll();
  void take(const PartitionIds& partitions);
  Result<> release_if_ended();
  Result<> commit_offsets();
  Result<> commit_last_offsets();
  void look_at_ends();
  PartitionIds held() const;
  void log_holdings() const;

  const Plan& plan_;
  const SourceNode& source_;
  Log log_;
  std::unique_ptr<Membership> membership_;
  bool has_joined_ = false;
  std::optional<PartitionIds> gained_;   // But not yet taken.
  std::optional<PartitionIds> leaving_;  // Asked to end, but not yet released.
  Clock::time_point next_commit_;
  std::string trouble_;
  std::map<std::int32_t, PartitionTask> tasks_;  // Last, since they use the membership.
};

}  // namespace penstock::engine
