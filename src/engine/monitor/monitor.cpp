#include "engine/monitor/monitor.h"

#include <algorithm>
#include <fstream>
#include <ranges>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#include "base/duration.h"
#include "connector/partitions.h"
#include "engine/monitor/run_stats.h"

namespace penstock::engine {
namespace {

using Role = NodeStatus::Role;
using std::chrono::seconds;

constexpr std::size_t kSecondsInRates = 10;
// A node's hiccup is routine. A failed write counts at once.
constexpr seconds kTroubleCountsAfter{5};

std::int64_t resident_bytes() {
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

std::optional<SourceProgress> progress_of(const SourceNode& source, const Plan& plan,
                                          const RunStats::Facts& facts) {
  const auto found = facts.sources.find(source.name);
  if (found == facts.sources.end()) return std::nullopt;
  const auto& [range, newest_at_start] = found->second;
  std::optional<std::int64_t> committed;
  for (const SinkNode& sink : plan.sinks) {
    if (!sink.upstream.contains(source.name) || !facts.sinks.contains(sink.name)) continue;
    for (const WriterStats& writer : facts.sinks.at(sink.name)) {
      const std::int64_t unit = writer.checkpoint.at(source.name).through.unit;
      committed = std::min(unit, committed.value_or(unit));
    }
  }
  if (!committed) return std::nullopt;
  return SourceProgress{
      .unit_name = source.source->shape().unit_name,
      .first = range.first_unit.value_or(0),
      .committed = *committed,
      .newest = std::max(source.source->newest_unit_seen({}).value_or(newest_at_start), *committed),
      .last = range.last_unit};
}

// As if the partitions that this process holds were laid end to end, so that their lags add up.
std::optional<SourceProgress> progress_of_partitions(const SourceNode& source, const Plan& plan,
                                                     const RunStats::Facts& facts) {
  if (facts.phase == State::kStarting) return std::nullopt;
  SourceProgress sum{
      .unit_name = source.source->shape().unit_name, .first = 1, .committed = 0, .newest = 0};
  for (const RunStats::Facts& part : facts.parts) {
    const auto progress = progress_of(source, plan, part);
    if (!progress) continue;
    sum.first += progress->first;
    sum.committed += progress->committed + 1;
    sum.newest += progress->newest + 1;
  }
  return sum;
}

void add_writers(NodeStatus& sink, const RunStats::Facts& facts) {
  for (const RunStats::Facts& part : facts.parts) add_writers(sink, part);
  if (facts.held.contains(sink.name)) sink.trouble = facts.held.at(sink.name);
  if (facts.commits_of_past_writers.contains(sink.name)) {
    sink.commits += facts.commits_of_past_writers.at(sink.name);
  }
  if (!facts.sinks.contains(sink.name)) return;
  for (const WriterStats& writer : facts.sinks.at(sink.name)) {
    sink.commits += writer.commits;
    if (writer.failure || !sink.trouble) sink.trouble = writer.trouble();
  }
}

std::optional<std::string> cause_of(const Status& status, const Plan& plan, const Log& log) {
  for (const NodeStatus& node : status.nodes) {
    if (node.trouble) return fmt::format("sink '{}': {}", node.name, *node.trouble);
  }
  const auto active_errors =
      log.active_errors() != nullptr ? log.active_errors()->current() : std::vector<ActiveError>();
  if (!active_errors.empty() &&
      (status.state == State::kStarting ||
       std::chrono::system_clock::now() - active_errors.front().since >= kTroubleCountsAfter)) {
    return active_errors.front().cause;
  }
  for (const TableNode& node : plan.tables) {
    if (const auto age = node.table->staleness(); age && status.state == State::kRunning) {
      return fmt::format("{}: its cached keys are {} s old", node.table->label(), age->count());
    }
  }
  return std::nullopt;
}

void add_rates(Status& now, const Status& before, std::chrono::duration<double> between) {
  between = std::max<decltype(between)>(between, seconds(1));
  for (auto&& [node, old] : std::views::zip(now.nodes, before.nodes)) {
    node.rows_per_second = static_cast<double>(node.rows - old.rows) / between.count();
    if (node.backfill && old.backfill) {
      node.backfill->work_done_per_second =
          (node.backfill->backlog.work_done - old.backfill->backlog.work_done) / between.count();
    }
    if (!node.progress || !old.progress) continue;
    node.progress->lag_closed_per_second =
        static_cast<double>(old.progress->lag() - node.progress->lag()) / between.count();
  }
}

}  // namespace

Monitor::Monitor(const Plan& plan, Log log)
    : plan_(plan),
      log_(std::move(log)),
      key_counter_(plan.tables),
      thread_([this](std::stop_token stop) {
        do {
          tick();
        } while (sleep_for(seconds(1), stop));
      }) {}

Status Monitor::read() const {
  const RunStats::Facts facts = plan_.run_stats->facts();
  Status status{.pipeline = plan_.name,
                .job = plan_.job,
                .state = facts.phase,
                .started_at = started_at_,
                .memory_bytes = resident_bytes(),
                .memory_budget_bytes = plan_.resources.memory_bytes()};
  const auto add = [&](const std::string& name, Role role) -> NodeStatus& {
    const Edges& edges = plan_.edges.at(name);
    return status.nodes.emplace_back(name, role, edges.inputs, edges.checks,
                                     plan_.run_stats->row_counter(name).rows());
  };
  for (const SourceNode& node : plan_.sources) {
    add(node.name, Role::kSource).progress = is_partitioned(*node.source)
                                                 ? progress_of_partitions(node, plan_, facts)
                                                 : progress_of(node, plan_, facts);
  }
  for (const TableNode& node : plan_.tables) {
    NodeStatus& table = add(node.name, Role::kTable);
    if (facts.phase != State::kStarting) table.age = node.table->cache_age();
    if (node.table->backfill() == nullptr) continue;
    table.backfill.emplace();
    if (facts.backlogs.contains(node.name)) table.backfill->backlog = facts.backlogs.at(node.name);
  }
  for (const TransformNode& node : plan_.transforms) {
    if (!std::ranges::contains(plan_.tables, node.name, &TableNode::name)) {
      add(node.name, Role::kTransform);
    }
  }
  for (const SinkNode& node : plan_.sinks) add_writers(add(node.name, Role::kSink), facts);

  if (log_.active_errors() != nullptr) status.last_error = log_.active_errors()->last();
  status.cause = cause_of(status, plan_, log_);
  if (status.cause && status.state == State::kRunning) status.state = State::kDegraded;
  return status;
}

Status Monitor::status() const {
  Status now = read();
  const std::scoped_lock lock(mutex_);
  if (!readings_.empty())
    add_rates(now, readings_.front().status, Clock::now() - readings_.front().at);
  return now;
}

Status Monitor::status_with_keys() {
  Status now = status();
  if (now.state == State::kStarting) return now;
  const auto counts = key_counter_.counts();
  for (NodeStatus& node : now.nodes) {
    if (counts.contains(node.name)) node.keys = counts.at(node.name);
  }
  return now;
}

std::vector<Monitor::Moment> Monitor::history() const {
  const std::scoped_lock lock(mutex_);
  return {history_.begin(), history_.end()};
}

std::optional<RowCounter::Sample> Monitor::sample(const std::string& node,
                                                  std::uint64_t from) const {
  if (!plan_.edges.contains(node)) return std::nullopt;
  return plan_.run_stats->row_counter(node).sample(from);
}

void Monitor::tick() {
  Reading now{Clock::now(), read()};
  const Status& status = now.status;
  if (status.memory_bytes > status.memory_budget_bytes && !std::exchange(is_over_budget_, true)) {
    log_.warn("the process holds {} MiB, over its budget of {}; give it a larger `resource_size`",
              status.memory_bytes >> 20U, status.memory_budget_bytes >> 20U);
  }

  const std::scoped_lock lock(mutex_);
  // Rates are of the run, without the time that it took to start.
  if (status.state == State::kStarting) return readings_.clear();
  if (!readings_.empty())
    add_rates(now.status, readings_.back().status, now.at - readings_.back().at);
  Moment moment{status.rows_written_per_second()};
  for (const NodeStatus& node : status.nodes) {
    if (node.progress) moment.lag = std::max(moment.lag, node.progress->lag());
  }
  if (history_.size() == kMomentsKept) history_.pop_front();
  history_.push_back(moment);
  if (readings_.size() == kSecondsInRates) readings_.pop_front();
  readings_.push_back(std::move(now));
}

}  // namespace penstock::engine
