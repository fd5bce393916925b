#pragma once

#include <atomic>
#include <cstddef>
#include <span>
#include <stop_token>

#include "engine/schedule/scheduler.h"
#include "engine/write/running_sink.h"

namespace penstock::engine {

// Counts the sources of a stream that have more to read. One that has ended must stay at hand while
// others go on, since a sink that is held and mended may need its last rows again.
class Unfinished {
 public:
  explicit Unfinished(std::size_t sources) : count_(sources) {}

  void end_one() { --count_; }
  // False once all have ended.
  bool resume_one() {
    std::size_t count = count_;
    while (count > 0 && !count_.compare_exchange_weak(count, count + 1)) {
    }
    return count > 0;
  }
  bool any() const { return count_ > 0; }

 private:
  std::atomic<std::size_t> count_;
};

// Runs each of a scheduler's tasks on a thread, and tells it of each opening of `sinks`, until it
// has no more to do. `unfinished` is null unless held sinks may come back. A failure requests
// `stopping`, which must be the source of the scheduler's `stop`.
Result<> run_tasks(Scheduler& scheduler, std::span<RunningSink* const> sinks,
                   Unfinished* unfinished, std::stop_source& stopping);

}  // namespace penstock::engine
