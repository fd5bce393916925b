#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <stop_token>

#include "base/log.h"
#include "base/retry.h"
#include "engine/execute/executor.h"
#include "engine/plan/plan.h"
#include "engine/read/task_group.h"

namespace penstock::engine {

// When a task ends by itself.
enum class ReadEnd : std::uint8_t {
  kNever,
  kAtRangeEnd,
  kWhenLevel,  // Once all its sinks' writers stand at one cursor.
};

// Reads one source for some sinks and dynamic tables, on the calling thread.
//
// They may start from different cursors. The task reads for the hindmost only, up to where the next
// ones wait, so that none is ever sent a row twice. Each reader is asked only for the rows that can
// matter to those, and is replaced when a dynamic table gains a key that it was not asked for.
class ReadTask {
 public:
  // `number` is its place in the task group.
  ReadTask(const Plan& plan, const SourceNode& source, ScanFilter range, ReadEnd end,
           Subscribers subscribers, TaskGroup& group, std::size_t number, Log log);

  // `stop` ends it between deliveries; `abort` also ends a wait for a full queue.
  Result<> run(std::stop_token stop, std::stop_token abort);
  // Once its group must regroup and all the tasks have ended.
  Subscribers take_subscribers();
  // What it made its group regroup for.
  const std::optional<Failure>& failure() const { return failure_; }

 private:
  bool gives_up_on(const WriterQueue& queue);
  // Sheds the sinks that take no more. False if the subscribers are to be divided anew.
  bool goes_on();
  // One reader's worth of work. True if the task is done.
  Result<bool> advance(const Executor& executor);
  Result<bool> read_to_end(const Cursor& from, const Executor& executor);
  Result<> rewind_orphans(const Executor& executor);
  Result<bool> fill_tables_ahead(const Cursor& from, ScanFilter stretch, const Executor& executor);
  // False if it left off: its subscribers have changed or must be rewound, or other rows are wanted
  // now.
  Result<bool> read(ReadRequest request, const Executor& executor,
                    const std::function<bool()>& has_enough = {});
  // False if the reader must be replaced.
  Result<bool> take(const Cursor& from, std::optional<Rows> rows, const Progress& progress,
                    const PushedFilter& pushed, Executor executor);
  lookup::Moment existed_by(const Progress& progress, std::stop_token stop);
  bool could_ask_for_less(const PushedFilter& pushed, PushedFilter::Fit fit, std::stop_token stop);
  Result<bool> deliver(const Cursor& from, std::optional<Rows> rows, const Progress& progress,
                       const PushedFilter& pushed, const Executor& executor);
  Result<bool> others_still_stand(const Cursor& from, const Cursor& to, const Executor& executor);
  Result<Cursor> surviving(const Cursor& cursor, std::stop_token stop) const;

  const Plan& plan_;
  const SourceNode& source_;
  ScanFilter range_;
  ReadEnd end_;
  Subscribers subscribers_;
  TaskGroup& group_;
  std::size_t number_;
  std::stop_token more_subscribers_;
  Step step_;
  std::optional<Failure> failure_;
  // Where the rows ended that were dropped because a key had been added.
  std::optional<Cursor> dropped_through_;
  // The units through this one were final at that moment.
  std::int64_t known_unit_ = -1;
  lookup::Moment known_at_;
  std::set<const lookup::DynamicTable*> reported_too_large_;
  std::chrono::steady_clock::time_point next_size_check_;
  Log log_;
  Backoff backoff_;
};

}  // namespace penstock::engine
