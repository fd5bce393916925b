#include "engine/history/history.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ranges>

#include <fmt/format.h>

#include "base/duration.h"
#include "base/retry.h"
#include "base/thread_group.h"
#include "engine/history/reporter.h"
#include "engine/history/scans.h"

namespace penstock::engine {
namespace {

constexpr std::chrono::milliseconds kBetweenSweeps{250};
constexpr std::chrono::seconds kBetweenLooksAtForks{1};
constexpr std::chrono::milliseconds kBetweenReports{100};

// The live stream holds the sinks that a broken table concerns, and these wait for the repair.
template <class Attempt>
auto until_mended(const TableNode& table, const Log& log, std::stop_token stop, Attempt attempt) {
  return retry("the history of " + table.table->label(), log, stop, [&] {
    auto done = attempt();
    if (!done && holds_sinks(done.error())) done.error().retry = Retry::kBackoff;
    return done;
  });
}

class History {
 public:
  History(const Plan& plan, const Ranges& ranges, Goal goal, std::deque<RunningSink>& sinks,
          Log log)
      : goal_(goal), log_(std::move(log)) {
    for (const TableNode& table : plan.tables) {
      if (table.history_sources.empty()) continue;
      std::vector<const Scans*> own;
      for (const SourceNode& source : plan.sources) {
        if (!table.history_sources.contains(source.name)) continue;
        std::vector<RunningSink*> fed;
        std::vector<const SinkNode*> nodes;
        bool needs_whole_blocks = false;
        for (RunningSink& sink : sinks) {
          if (!sink.history_style() || !sink.node().checked.contains(table.name) ||
              !sink.node().upstream.contains(source.name))
            continue;
          fed.push_back(&sink);
          nodes.push_back(&sink.node());
          needs_whole_blocks |= sink.history_style()->needs_whole_blocks;
        }
        Track track{
            plan,           source,
            table,          ranges.at(source.name),
            std::move(fed), HistorySearch::of(plan, source, table.name, nodes, needs_whole_blocks)};
        own.push_back(&tracks_.emplace_back(std::move(track), goal, paying_[source.name], log_));
      }
      if (goal == Goal::kReadOn) tables_.emplace_back(table, Reporter(plan, table, own, log_));
    }
  }

  Result<> run(const std::function<bool()>& is_live_over, std::stop_token stop) {
    if (tracks_.empty()) return {};
    std::stop_source ending;
    const std::stop_callback relay(stop, [&] { ending.request_stop(); });
    const std::stop_token end = ending.get_token();
    ThreadGroup threads(ending);
    for (Scans& scans : tracks_) {
      for (std::size_t lane = 0; lane < Lanes::kCount; ++lane)
        threads.start([&, lane] { return scans.run_lane(lane, end); });
    }
    for (Table& table : tables_) {
      threads.start([&] { return keep_sweeping(table, end); });
      threads.start([&] { return keep_reporting(table, end); });
    }
    Result<bool> is_over = false;
    while (is_over && !*is_over && sleep_for(kBetweenReports, end))
      is_over = is_live_over() ? is_settled(end) : false;
    ending.request_stop();
    TRY(threads.join());
    return is_over.and_then(
        [&](bool has_ended) { return has_ended ? report_at_end(stop) : Result<>(); });
  }

 private:
  struct Table {
    const TableNode& node;
    Reporter reporter;
    std::atomic<bool> is_swept = false;
  };

  Result<> keep_sweeping(Table& table, std::stop_token stop) const {
    for (;;) {
      const auto pause = TRY(until_mended(
          table.node, log_, stop, [&] { return table.node.table->backfill()->sweep(stop); }));
      table.is_swept = true;
      if (!sleep_for(std::max(pause, kBetweenSweeps), stop)) return {};
    }
  }

  Result<> keep_reporting(Table& table, std::stop_token stop) const {
    do {
      TRY(until_mended(table.node, log_, stop, [&] { return table.reporter.report(stop); }));
    } while (sleep_for(kBetweenReports, stop));
    return {};
  }

  Result<bool> is_settled(std::stop_token stop) {
    if (!std::ranges::all_of(tables_, [](const Table& table) { return table.is_swept.load(); }))
      return false;
    for (const Scans& scans : tracks_) {
      // The last live rows may still be waiting for a fuller batch.
      for (const Recipient& each : TRY(scans.track().recipients())) {
        auto flushed = each.queue().amend(Amendment::empty(), stop);
        TRY(each.queue().wait_for(flushed, stop));
        if (each.queue().is_stuck() && !each.sink->has_failed()) return false;
      }
      if (!TRY(scans.has_work())) continue;
      TRY(retry({}, log_, stop, [&] { return undo_orphans(scans.track(), stop); }));
      return false;
    }
    return !stop.stop_requested();
  }

  // Once the live stream is over, nothing else takes a writer off a fork that history cannot join.
  Result<> undo_orphans(const Track& track, std::stop_token stop) {
    if (std::chrono::steady_clock::now() < next_look_at_forks_) return {};
    for (const Recipient& each : TRY(track.recipients())) {
      if (each.cursor.is_final() || !each.is_ready()) continue;
      const Cursor kept = TRY(track.source.source->surviving(each.cursor, stop));
      if (same_place(kept, each.cursor)) continue;
      if (goal_ == Goal::kReadOn) {
        return std::unexpected(Error{.message = track.source.label() + " has been reorganised",
                                     .retry = Retry::kResume});
      }
      TRY(each.queue().send(Rewind{track.source.name, kept}, {stop, [] { return false; }}));
    }
    next_look_at_forks_ = std::chrono::steady_clock::now() + kBetweenLooksAtForks;
    return {};
  }

  Result<> report_at_end(std::stop_token stop) {
    for (Table& table : tables_) {
      TRY(retry({}, log_, stop, [&] { return table.reporter.report(stop); }));
      const lookup::Backlog backlog =
          TRY(retry({}, log_, stop, [&] { return table.node.table->backfill()->backlog(stop); }));
      if (backlog.failed == 0) continue;
      return fail(fmt::format("{}: {} of its keys failed: {}", table.node.table->label(),
                              backlog.failed, backlog.error),
                  "the next run tries them again");
    }
    return {};
  }

  Goal goal_;
  Log log_;
  std::chrono::steady_clock::time_point next_look_at_forks_;
  std::map<std::string, std::mutex> paying_;  // By source.
  std::deque<Scans> tracks_;
  std::deque<Table> tables_;
};

}  // namespace

Result<> run_history(const Plan& plan, const Ranges& ranges, Goal goal,
                     std::deque<RunningSink>& sinks, const std::function<bool()>& is_live_over,
                     const Log& log, std::stop_token stop) {
  return History(plan, ranges, goal, sinks, log).run(is_live_over, std::move(stop));
}

}  // namespace penstock::engine
