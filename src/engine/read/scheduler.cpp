#include "engine/read/scheduler.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "base/duration.h"
#include "base/thread_group.h"

namespace penstock::engine {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kCheckInterval{200};
// Another source may keep a queue full for hours.
constexpr std::chrono::seconds kLongestWaitForBacklog{60};

// A rewind is a barrier among a sink's writers, so one that is still under way counts too. So does
// a backlog, or a slow sink would leave and rejoin at every commit.
bool is_busy(const Destination& destination, bool backlog_counts) {
  return std::ranges::any_of(destination.writers, [&](const Destination::Writer& writer) {
    return writer.queue->is_stuck() || (backlog_counts && writer.queue->has_backlog()) ||
           (destination.writers.size() > 1 && writer.queue->is_rewinding());
  });
}

// Whether a sink or a table cannot get its rows without `node`.
template <class Consumer>
bool needs(const Plan& plan, const Consumer& consumer, const std::string& node) {
  const auto fills_a_checked = [&](const TableNode& table) {
    return consumer.checked.contains(table.name) && table.upstream.contains(node);
  };
  return consumer.upstream.contains(node) || consumer.checked.contains(node) ||
         std::ranges::any_of(plan.tables, fills_a_checked);
}

class Reading {
 public:
  explicit Reading(const Scheduler& scheduler)
      : scheduler_(scheduler),
        stop_(scheduler.stopping.get_token()),
        subscribers_{.fillers = scheduler.fillers} {}

  Result<> run() {
    while (TRY(read_as_one_group())) {
    }
    return {};
  }

 private:
  // True if the subscribers are to be divided anew.
  Result<bool> read_as_one_group() {
    subscribers_.add(returning());
    std::vector<Subscribers> divided =
        scheduler_.end == ReadEnd::kWhenLevel && !subscribers_.empty()
            ? std::vector{std::exchange(subscribers_, {})}
            : group_by_distance(std::exchange(subscribers_, {}));
    TaskGroup group(divided);
    std::deque<ReadTask> tasks;
    ThreadGroup threads(scheduler_.stopping);
    const auto start = [&](Subscribers subscribers) {
      ReadTask* task =
          &tasks.emplace_back(scheduler_.plan, scheduler_.source, scheduler_.range, scheduler_.end,
                              std::move(subscribers), group, tasks.size(), scheduler_.log);
      threads.start([this, task] { return task->run(stop_, scheduler_.abort); });
    };
    for (Subscribers& each : divided) start(std::move(each));

    for (;;) {
      const bool is_idle = threads.wait_until(Clock::now() + kCheckInterval, stop_);
      if (stop_.stop_requested() || group.must_regroup()) break;
      set_aside(group.take_shed());
      subscribers_ = returning();
      if (subscribers_.empty()) {
        if (is_idle && (!expects_more() || !sleep_for(kCheckInterval, stop_))) break;
      } else if (std::exchange(has_ended_, false) && !scheduler_.unfinished.resume_one()) {
        return fail(fmt::format("a sink failed on the last rows of {}", scheduler_.source.label()),
                    "run the pipeline again");
      } else if (subscribers_.fillers.empty() && group.add_task(subscribers_)) {
        start(std::exchange(subscribers_, {}));
      } else {
        group.regroup();
      }
    }
    TRY(threads.join());
    if (stop_.stop_requested()) return stopped();
    if (!group.must_regroup()) return false;

    for (ReadTask& task : tasks) subscribers_.add(task.take_subscribers());
    for (const ReadTask& task : tasks) {
      if (task.failure()) TRY(hold_those_behind(*task.failure()));
    }
    group.shed(subscribers_);
    set_aside(group.take_shed());
    return true;
  }

  // With no task at work.
  bool expects_more() {
    if (!waiting_.empty() || scheduler_.end != ReadEnd::kNever) return !waiting_.empty();
    const auto is_held = [](const RunningSink* sink) {
      return sink->writers()->has_failed() || sink->failure();
    };
    if (std::ranges::none_of(scheduler_.sinks, is_held) && !std::exchange(has_ended_, true))
      scheduler_.unfinished.end_one();
    return scheduler_.unfinished.any();
  }

  void set_aside(std::vector<Destination> destinations) {
    for (Destination& each : destinations) {
      if (each.set->has_failed()) continue;
      scheduler_.log.warn("{} is stuck, so {} goes on without it; it will catch up afterwards",
                          each.node->label(), scheduler_.source.label());
      each.is_set_aside = false;
      last_set_aside_ = Clock::now();
      waiting_.push_back(std::move(each));
    }
  }

  // The sinks that have been opened or have recovered, and the failed tables that they check.
  Subscribers returning() {
    Subscribers back;
    for (RunningSink* sink : scheduler_.sinks) {
      auto writers = sink->writers();
      if (std::exchange(admitted_[sink], writers) == writers || writers->has_failed()) continue;
      back.destinations.push_back(Destination::of(std::move(writers), scheduler_.source.name));
    }
    for (Destination& each : std::exchange(waiting_, {})) {
      if (each.set->has_failed()) continue;
      const bool stays = is_busy(each, Clock::now() - last_set_aside_ < kLongestWaitForBacklog);
      if (!stays)
        scheduler_.log.info("{} rejoins {}", each.node->label(), scheduler_.source.label());
      (stays ? waiting_ : back.destinations).push_back(std::move(each));
    }
    for (TableFiller* table : std::exchange(failed_tables_, {})) {
      const auto checks_it = [&](const Destination& each) {
        return each.node->checked.contains(table->node().name);
      };
      const bool is_wanted = std::ranges::any_of(back.destinations, checks_it);
      (is_wanted ? back.fillers : failed_tables_).push_back(table);
    }
    return back;
  }

  // Fails if there is no sink to hold, whose next try would also be one of the failed step.
  Result<> hold_those_behind(const Failure& failure) {
    const auto& [node, from] = failure.step;
    std::set<std::string> stalled;
    for (const TableFiller* each : subscribers_.fillers) {
      const TableNode& table = each->node();
      if (same_place(each->cursor(), from) &&
          (table.name == node || needs(scheduler_.plan, table, node))) {
        stalled.insert(table.name);
      }
    }
    const auto checks_stalled = [&](const auto& consumer) {
      return std::ranges::find_first_of(consumer.checked, stalled) != consumer.checked.end();
    };
    for (TableFiller* each : std::exchange(subscribers_.fillers, {})) {
      const std::string& name = each->node().name;
      const bool stalls = stalled.contains(name) || checks_stalled(each->node());
      const auto checks_it = [&](const RunningSink* sink) {
        return sink->node().checked.contains(name);
      };
      if (stalls && std::ranges::none_of(scheduler_.sinks, checks_it))
        return std::unexpected(failure.error);
      (stalls ? failed_tables_ : subscribers_.fillers).push_back(each);
    }
    bool is_placed = !stalled.empty();
    for (const Destination& each : subscribers_.destinations) {
      if (checks_stalled(*each.node) ||
          (each.stands_at(from) && needs(scheduler_.plan, *each.node, node))) {
        each.set->fail(failure.error);
        is_placed = true;
      }
    }
    return is_placed ? Result<>() : std::unexpected(failure.error);
  }

  const Scheduler& scheduler_;
  std::stop_token stop_;
  Subscribers subscribers_;           // What is to be read, and is in no task.
  std::vector<Destination> waiting_;  // Stuck.
  Clock::time_point last_set_aside_;
  bool has_ended_ = false;
  std::vector<TableFiller*> failed_tables_;
  std::map<const RunningSink*, std::shared_ptr<WriterSet>> admitted_;
};

}  // namespace

Result<> Scheduler::run() const { return Reading(*this).run(); }

}  // namespace penstock::engine
