#include "engine/flow.h"

#include <algorithm>
#include <deque>

#include <fmt/format.h>

#include "engine/board.h"
#include "engine/crew.h"
#include "engine/haul.h"

namespace penstock::engine {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kReportInterval{10};

std::int64_t seconds_since(Clock::time_point moment) {
  return std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - moment).count();
}

// A sink and its writers' outlets.
class RunningSink {
 public:
  RunningSink(ActiveSink& sink, Board& board, const Log& log) : sink_(sink), board_(board) {
    for (std::size_t i = 0; i < sink.state.writers.size(); ++i) {
      outlets_.emplace_back(fmt::format("sink '{}'", sink.node->name), sink.node->sink->writer(i),
                            sink.node->batching, sink.state.writers[i],
                            board.gauge(sink.node->name), log);
    }
    board_.show(sink.node->name, outlets_);
  }
  RunningSink(const RunningSink&) = delete;
  RunningSink& operator=(const RunningSink&) = delete;
  ~RunningSink() { board_.withdraw(sink_.node->name); }

  std::deque<Outlet>& outlets() { return outlets_; }

  std::optional<Destination> destination(const std::string& stream) {
    if (!sink_.node->upstream.contains(stream)) return std::nullopt;
    Destination destination{sink_.node, sink_.state.routing, sink_.state.origin.at(stream).through};
    for (std::size_t i = 0; i < outlets_.size(); ++i) {
      destination.writers.push_back({&outlets_[i], sink_.state.writers[i].at(stream)});
    }
    return destination;
  }

  // Logs what has been committed, if that has changed.
  void report(const Plan& plan, const Log& log) {
    std::int64_t rows = 0;
    std::string trouble;
    for (std::size_t i = 0; i < outlets_.size(); ++i) {
      Tally tally = outlets_[i].tally();
      rows += tally.rows;
      if (tally.failure && trouble.empty()) {
        trouble = fmt::format("degraded for {} s: {}", seconds_since(*tally.committing_since),
                              *tally.failure);
      }
      sink_.state.writers[i] = std::move(tally.checkpoint);
    }
    std::string line = fmt::format("sink '{}': {} rows written", sink_.node->name, rows);
    for (const SourceNode& source : plan.sources) {
      if (const auto to = destination(source.name); to && hindmost_unit(*to) >= 0) {
        line += fmt::format(", '{}' through {} {}", source.name, source.source->shape().unit_name,
                            hindmost_unit(*to));
      }
    }
    if (!trouble.empty()) {
      log.warn("{}; {}", line, trouble);
    } else if (line != last_report_) {
      log.info("{}", line);
    }
    last_report_ = std::move(line);
  }

  static std::int64_t hindmost_unit(const Destination& destination) {
    const auto unit = [](const Destination::Writer& writer) { return writer.cursor.through.unit; };
    return unit(*std::ranges::min_element(destination.writers, {}, unit));
  }

 private:
  ActiveSink& sink_;
  Board& board_;
  std::deque<Outlet> outlets_;
  std::string last_report_;
};

Load load_of(const std::string& stream, std::deque<RunningSink>& sinks,
             std::span<Population* const> populations) {
  Load all;
  for (RunningSink& sink : sinks) {
    if (auto to = sink.destination(stream)) all.destinations.push_back(*std::move(to));
  }
  for (Population* population : populations) {
    if (population->stream() == stream) all.populations.push_back(population);
  }
  return all;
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

Result<> flow(const Plan& plan, const Ranges& ranges, LaneEnd end, std::span<ActiveSink> sinks,
              std::span<Population* const> populations, const Log& log, std::stop_token stop) {
  std::deque<RunningSink> running;
  for (ActiveSink& sink : sinks) running.emplace_back(sink, *plan.board, log);

  // Stopping ends the reading and lets the writers finish; aborting ends them too.
  std::stop_source stopping;
  std::stop_source aborting;
  const std::stop_callback relay(stop, [&] { stopping.request_stop(); });
  Crew writers(stopping);
  Crew readers(stopping);
  for (RunningSink& sink : running) {
    for (Outlet& outlet : sink.outlets()) {
      writers.start([&] {
        auto result = outlet.run(aborting.get_token());
        outlet.close();
        // A sink may also end the run because it has had enough.
        if (!result) stopping.request_stop();
        return result;
      });
    }
  }
  for (const SourceNode& source : plan.sources) {
    const Load load = load_of(source.name, running, populations);
    if (end == LaneEnd::kWhenLevel && load.destinations.empty()) continue;
    const Haul haul{plan, source, ranges.at(source.name), end, log, stopping, aborting.get_token()};
    readers.start([haul, load] { return haul.run(load); });
  }

  const auto report = [&] {
    for (RunningSink& sink : running) sink.report(plan, log);
    report_stale_tables(plan, log);
  };
  std::optional<Clock::time_point> last_chance;
  const auto wait_for = [&](Crew& crew) {
    while (!stopping.stop_requested()) {
      if (crew.wait_until(Clock::now() + kReportInterval, stopping.get_token())) return;
      if (!stopping.stop_requested()) report();
    }
    if (!last_chance) last_chance = Clock::now() + kFlushGrace;
    if (!crew.wait_until(*last_chance) && aborting.request_stop()) {
      log.warn("gave up waiting for the sinks; the next run resumes from their stored positions");
    }
  };

  wait_for(readers);
  Result<> read = readers.join();
  for (RunningSink& sink : running) {
    for (Outlet& outlet : sink.outlets()) outlet.close();
  }
  wait_for(writers);
  Result<> written = writers.join();
  report();
  TRY(std::move(written));
  TRY(std::move(read));
  if (stopping.stop_requested()) return stopped();
  return {};
}

}  // namespace penstock::engine
