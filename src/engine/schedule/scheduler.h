#pragma once

#include <chrono>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "engine/read/read_task.h"
#include "engine/schedule/schedule.h"

namespace penstock::engine {

// Keeps one source's subscriptions, and the read tasks that `schedule` wants for them. For one
// thread; the caller runs the tasks.
class Scheduler {
 public:
  Scheduler(ReadContext context, Goal goal, std::span<TableFiller* const> tables);

  const SourceNode& source() const { return context_.source; }

  // Subscribes a sink's writers, in place of those of an earlier opening once no task has these.
  void admit(const std::shared_ptr<Writers>& sink);
  // Interrupts the tasks that are no longer wanted, and returns those to be started.
  Result<std::vector<ReadTask*>> update();
  // Takes back a task that is over. If that failed for good, the sinks that needed the failed step
  // are held; if there is none to hold, this fails.
  Result<> finish(ReadTask& task, Result<> outcome);

  // These two are for when no task is running. A sink that was left behind will want the rest.
  bool has_stuck_sink() const;
  Result<> close();

 private:
  using Clock = std::chrono::steady_clock;

  void subscribe(SubscriptionId first, std::size_t count);
  Subscription subscription_of(SubscriptionId id) const;
  void review_pauses();
  void review_pushed_tables();
  bool is_pushed(SubscriptionId table) const;
  ReadTask& start(Read read);
  std::set<SubscriptionId> tables_ahead_of(const Read& read) const;
  void take_back(SubscriptionId id);
  Result<> hold_those_behind(const ReadTask& task, const Error& error);
  std::vector<const Writers*> sinks_that_follow(SubscriptionId table) const;
  Result<> save_tables();
  void report_too_large(const lookup::DynamicTable& table);

  ReadContext context_;
  SourceState source_;
  // These three are by SubscriptionId.
  std::vector<Subscription> subscriptions_;
  std::deque<Subscriber> subscribers_;
  std::vector<bool> is_in_a_task_;
  std::list<ReadTask> tasks_;
  std::vector<Read> just_ended_;
  Clock::time_point last_left_behind_;
  std::mutex reporting_;  // Tasks report from their own threads.
  std::set<const lookup::DynamicTable*> reported_too_large_;
};

}  // namespace penstock::engine
