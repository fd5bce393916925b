#pragma once

#include <atomic>
#include <cstddef>
#include <stop_token>
#include <vector>

#include "base/log.h"
#include "engine/execute/table_filler.h"
#include "engine/plan/plan.h"
#include "engine/read/read_task.h"
#include "engine/write/running_sink.h"

namespace penstock::engine {

// Counts the sources that have more to read. One that has ended must stay at hand while others go
// on, since a sink that is held and mended may need its last rows again.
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

// Reads one source for all that it feeds, with a thread for each task of a task group.
//
// A sink that is stuck or held would hold up the others, so its task goes on without it. Once it
// takes rows again, it gets a task of its own to catch up. A task's own failure holds the sinks
// that needed the failed step.
struct Scheduler {
  const Plan& plan;
  const SourceNode& source;
  ScanFilter range;
  ReadEnd end;
  Log log;
  std::stop_source stopping;  // A failure that ends the run requests it.
  std::stop_token abort;
  Unfinished& unfinished;
  std::vector<RunningSink*> sinks;
  std::vector<TableFiller*> fillers;

  Result<> run() const;
};

}  // namespace penstock::engine
