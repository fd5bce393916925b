#include "engine/flow.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <utility>

#include "base/duration.h"
#include "base/retry.h"
#include "base/thread_group.h"
#include "engine/schedule/task_threads.h"

namespace penstock::engine {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kReportInterval{10};
constexpr std::chrono::milliseconds kReviewInterval{500};

// Even a source that gives no more rows can orphan those that a sink had before it was cleared, and
// those of its neighbours.
Result<> watch_old_blocks(const Plan& plan, std::deque<RunningSink>& sinks, Neighbours& neighbours,
                          const Unfinished* unfinished, const Log& log, std::stop_token stop) {
  for (;;) {
    for (RunningSink& sink : sinks) {
      const auto writers = sink.writers();
      auto reviewed = retry({}, log, stop, [&]() -> Result<> {
        for (const SourceNode& source : plan.sources)
          TRY(writers->review_cleared_blocks(source, stop));
        return during(neighbours.review(sink.node(), stop), [&] { return sink.node().label(); });
      });
      if (!reviewed && !holds_sinks(reviewed.error())) return reviewed;
      if (!reviewed) writers->fail(reviewed.error());
    }
    if (unfinished == nullptr || !unfinished->any() || !sleep_for(kReviewInterval, stop)) return {};
  }
}

void report_stale_tables(const Plan& plan, const Log& log) {
  for (const TableNode& node : plan.tables) {
    if (const auto age = node.table->staleness()) {
      log.warn("dynamic table '{}' is degraded: its cached keys are {} s old", node.name,
               age->count());
    }
  }
}

}  // namespace

Result<> flow(const Plan& plan, const Ranges& ranges, Goal goal, std::span<ActiveSink> sinks,
              std::span<TableFiller* const> fillers, Neighbours neighbours, const Log& log,
              std::stop_token stop) {
  std::deque<RunningSink> running;
  for (ActiveSink& sink : sinks) running.emplace_back(plan, sink, log);

  // Stopping ends the reading and lets the writers finish; aborting ends them too.
  std::stop_source stopping;
  std::stop_source aborting;
  const std::stop_callback relay(stop, [&] { stopping.request_stop(); });
  Unfinished sources(plan.sources.size());
  Unfinished* unfinished = plan.job || goal == Goal::kLevelWriters ? nullptr : &sources;
  std::atomic<std::size_t> sources_at_work = plan.sources.size();
  ThreadGroup writers(stopping);
  ThreadGroup readers(stopping);
  const auto are_all_held = [&] {
    return std::ranges::all_of(running,
                               [](const auto& sink) { return sink.failure().has_value(); });
  };
  for (RunningSink& sink : running) {
    writers.start([&] {
      auto result = sink.run(are_all_held, aborting.get_token());
      // A sink may also end the run because it has had enough.
      if (!result) stopping.request_stop();
      return result;
    });
  }
  for (const SourceNode& source : plan.sources) {
    std::vector<RunningSink*> fed;
    for (RunningSink& sink : running) {
      if (sink.node().upstream.contains(source.name)) fed.push_back(&sink);
    }
    std::vector<TableFiller*> tables(std::from_range, fillers);
    std::erase_if(tables, [&](const TableFiller* each) { return each->stream() != source.name; });
    readers.start([&, fed, tables] {
      Scheduler scheduler(
          {plan, source, ranges.at(source.name), log, stopping.get_token(), aborting.get_token()},
          goal, tables);
      auto outcome = run_tasks(scheduler, fed, unfinished, stopping);
      --sources_at_work;
      return outcome;
    });
  }
  readers.start([&] {
    return run_history(
        plan, ranges, goal, running, [&] { return sources_at_work == 0; }, log,
        stopping.get_token());
  });
  readers.start([&] {
    return watch_old_blocks(plan, running, neighbours, unfinished, log, stopping.get_token());
  });

  const auto report = [&] {
    for (RunningSink& sink : running) sink.report();
    report_stale_tables(plan, log);
  };
  std::optional<Clock::time_point> last_chance;
  const auto wait_for = [&](ThreadGroup& threads) {
    while (!stopping.stop_requested()) {
      if (threads.wait_until(Clock::now() + kReportInterval, stopping.get_token())) return;
      if (!stopping.stop_requested()) report();
    }
    if (!last_chance) last_chance = Clock::now() + kFlushGrace;
    if (!threads.wait_until(*last_chance) && aborting.request_stop()) {
      log.warn("gave up waiting for the sinks; the next run resumes from their stored positions");
    }
  };

  wait_for(readers);
  Result<> read = readers.join();
  for (RunningSink& sink : running) sink.close();
  wait_for(writers);
  Result<> written = writers.join();
  report();
  TRY(std::move(written));
  TRY(std::move(read));
  for (const RunningSink& sink : running) {
    if (sink.failure() && !stop.stop_requested()) return std::unexpected(*sink.failure());
  }
  if (stopping.stop_requested()) return stopped();
  return {};
}

}  // namespace penstock::engine
