#include "engine/schedule/task_threads.h"

#include <algorithm>
#include <map>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "base/bounded_queue.h"

namespace penstock::engine {
namespace {

// How soon a sink that has failed or recovered is noticed.
constexpr std::chrono::milliseconds kUpdateInterval{200};

class TaskThreads {
 public:
  TaskThreads(Scheduler& scheduler, std::span<RunningSink* const> sinks, Unfinished* unfinished)
      : scheduler_(scheduler), sinks_(sinks), unfinished_(unfinished) {}

  Result<> run(std::stop_token stop) {
    while (!stop.stop_requested()) {
      for (const RunningSink* sink : sinks_) scheduler_.admit(sink->writers());
      for (ReadTask* task : TRY(scheduler_.update())) TRY(start(task));
      if (threads_.empty() && !expects_more()) break;
      if (auto over = over_.pop(stop, std::chrono::steady_clock::now() + kUpdateInterval))
        TRY(finish(*std::move(over)));
    }
    while (!threads_.empty()) TRY(finish(*over_.pop({})));
    return scheduler_.close();
  }

 private:
  struct Over {
    ReadTask* task;
    Result<> outcome;
  };

  Result<> start(ReadTask* task) {
    if (std::exchange(has_ended_, false) && !unfinished_->resume_one()) {
      return fail(fmt::format("a sink failed on the last rows of {}", scheduler_.source().label()),
                  "run the pipeline again");
    }
    threads_.emplace(task, [this, task] {
      Over over{task, task->run()};
      over_.push(over, 0, {});
    });
    return {};
  }

  Result<> finish(Over over) {
    threads_.erase(over.task);
    return scheduler_.finish(*over.task, std::move(over.outcome));
  }

  // With no task at work.
  bool expects_more() {
    if (scheduler_.has_stuck_sink()) return true;
    if (unfinished_ == nullptr) return false;
    const auto is_held = [](const RunningSink* sink) {
      return sink->writers()->has_failed() || sink->failure();
    };
    if (std::ranges::none_of(sinks_, is_held) && !std::exchange(has_ended_, true))
      unfinished_->end_one();
    return unfinished_->any();
  }

  Scheduler& scheduler_;
  std::span<RunningSink* const> sinks_;
  Unfinished* unfinished_;
  bool has_ended_ = false;
  BoundedQueue<Over> over_{0};  // Its items weigh nothing, and there is one for each task at most.
  std::map<ReadTask*, std::jthread> threads_;
};

}  // namespace

Result<> run_tasks(Scheduler& scheduler, std::span<RunningSink* const> sinks,
                   Unfinished* unfinished, std::stop_source& stopping) {
  TaskThreads threads(scheduler, sinks, unfinished);
  auto outcome = threads.run(stopping.get_token());
  // Before `threads` waits for them.
  if (!outcome) stopping.request_stop();
  return outcome;
}

}  // namespace penstock::engine
