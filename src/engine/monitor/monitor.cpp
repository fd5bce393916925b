#include "engine/monitor/monitor.h"

#include <algorithm>
#include <fstream>
#include <ranges>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#include "base/duration.h"
#include "config/variable_mask.h"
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

bool has_lasted(const ActiveError& error) {
  return std::chrono::system_clock::now() - error.since >= kTroubleCountsAfter;
}

// Whether its next units are still wanted, so that a head which stands still matters.
bool follows_head(const SourceProgress& progress) {
  return !progress.is_complete && (!progress.last || *progress.last > progress.newest);
}

void add_calls(std::vector<CallTally>& all, const std::vector<CallTally>& more) {
  if (!more.empty() && !std::ranges::contains(all, more.front().chain, &CallTally::chain))
    all.append_range(more);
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

std::optional<std::string> trouble_of(const Status& status, Role role) {
  for (const NodeStatus& node : status.nodes) {
    if (node.role == role && node.trouble)
      return fmt::format("{} '{}': {}", name_of(role), node.name, *node.trouble);
  }
  return std::nullopt;
}

std::optional<std::string> stale_table_in(const Plan& plan) {
  for (const TableNode& node : plan.tables) {
    if (const auto age = node.table->staleness())
      return fmt::format("{}: its cached keys are {} s old", node.table->label(), age->count());
  }
  return std::nullopt;
}

std::optional<std::string> excess_lag_in(const Status& status) {
  for (const NodeStatus& node : status.nodes) {
    if (!status.max_lag || !node.lag || node.lag->time <= Seconds(*status.max_lag)) continue;
    return fmt::format("sink '{}' is {} behind, and max_lag is {}", node.name,
                       roughly(*node.lag->time), roughly(*status.max_lag));
  }
  return std::nullopt;
}

// With no news of a source, nobody knows how far behind its sinks are.
void forget_lag(Status& status, const Plan& plan, const std::string& source) {
  for (NodeStatus& node : status.nodes) {
    if (node.name == source && node.progress) node.progress->lag.time.reset();
    if (node.lag &&
        std::ranges::find(plan.sinks, node.name, &SinkNode::name)->upstream.contains(source))
      node.lag->time.reset();
  }
}

// Sets the state, the cause and the last error of a run that goes on.
void judge(Status& status, const Plan& plan, const ActiveErrors* errors) {
  const auto active = errors != nullptr ? errors->current() : std::vector<ActiveError>();
  const bool is_running = status.state == State::kRunning;
  const bool is_failing = !active.empty() && (!is_running || has_lasted(active.front()));
  const auto sink_trouble = trouble_of(status, Role::kSink);
  status.cause = sink_trouble;
  if (!status.cause && is_failing) status.cause = active.front().cause;
  if (!status.cause) status.cause = trouble_of(status, Role::kSource);
  if (!status.cause && is_running) status.cause = stale_table_in(plan);
  if (status.cause && is_running) status.state = State::kDegraded;

  if (errors != nullptr) status.last_error = errors->last();
  status.has_last_error_passed =
      status.last_error &&
      !std::ranges::contains(active, status.last_error->cause, &ActiveError::cause);
  if (status.cause && (!status.last_error || status.has_last_error_passed)) {
    status.last_error = {std::chrono::system_clock::now(), *status.cause};
    status.has_last_error_passed = false;
  }

  for (const auto& [source, node] : std::views::zip(plan.sources, status.nodes)) {
    // One that tells nothing of itself may be what is failing.
    const bool is_suspect = is_failing && !sink_trouble &&
                            dynamic_cast<const ObservedSource*>(source.source.get()) == nullptr;
    if (node.trouble || is_suspect || status.state == State::kStarting)
      forget_lag(status, plan, source.name);
  }
  if (status.state != State::kRunning) return;
  status.cause = excess_lag_in(status);
  if (status.cause) status.state = State::kLagging;
}

void hide_variables(Status& status, const config::VariableMask& mask) {
  if (status.cause) status.cause = mask(*status.cause);
  if (status.last_error) status.last_error->cause = mask(status.last_error->cause);
  for (NodeStatus& node : status.nodes) {
    if (node.trouble) node.trouble = mask(*node.trouble);
  }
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
        static_cast<double>(old.progress->lag.units - node.progress->lag.units) / between.count();
  }
}

}  // namespace

Monitor::Monitor(const Plan& plan, Log log)
    : plan_(plan),
      log_(std::move(log)),
      stored_counts_(plan),
      meter_(plan),
      thread_([this](std::stop_token stop) {
        do {
          tick();
        } while (sleep_for(seconds(1), stop));
      }) {}

std::vector<NodeStatus> Monitor::read_nodes(const RunStats::Facts& facts,
                                            std::vector<CallTally>& calls) const {
  std::vector<NodeStatus> nodes;
  const auto add = [&](const std::string& name, Role role) -> NodeStatus& {
    const Edges& edges = plan_.edges.at(name);
    return nodes.emplace_back(name, role, edges.inputs, edges.checks,
                              plan_.run_stats->row_counter(name).rows());
  };
  std::map<std::string, Lag> lags;  // By sink.
  for (const SourceNode& node : plan_.sources) {
    const auto* observed = dynamic_cast<const ObservedSource*>(node.source.get());
    const SourceNews news = observed != nullptr ? observed->news() : SourceNews();
    add_calls(calls, news.calls);
    auto [progress, sinks] = meter_.measure(node, news, facts);
    for (const auto& [sink, lag] : sinks) lags[sink].widen_to(lag);
    NodeStatus& source = add(node.name, Role::kSource);
    if (news.trouble && has_lasted(*news.trouble)) source.trouble = news.trouble->cause;
    if (progress && follows_head(*progress) && !source.trouble) progress->head_age = news.head_age;
    if (progress && plan_.max_lag && progress->head_age > Seconds(*plan_.max_lag)) {
      source.trouble = fmt::format("its node's newest block is {} old, and max_lag is {}",
                                   roughly(*progress->head_age), roughly(*plan_.max_lag));
    }
    source.progress = std::move(progress);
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
  for (const SinkNode& node : plan_.sinks) {
    NodeStatus& sink = add(node.name, Role::kSink);
    add_writers(sink, facts);
    sink.emit = node.emit;
    if (lags.contains(node.name)) sink.lag = lags.at(node.name);
  }
  return nodes;
}

Status Monitor::read() const {
  std::unique_lock lock(mutex_);
  const bool has_ended = has_ended_;
  const std::optional<ActiveError> fatal_error = fatal_error_;
  lock.unlock();
  const RunStats::Facts facts = plan_.run_stats->facts();
  Status status{.pipeline = plan_.name,
                .job = plan_.job,
                .state = facts.phase,
                .started_at = started_at_,
                .max_lag = plan_.max_lag,
                .memory_bytes = resident_bytes(),
                .memory_budget_bytes = plan_.resources.memory_bytes()};
  status.nodes = read_nodes(facts, status.calls);
  judge(status, plan_, log_.active_errors());
  if (fatal_error) {
    status.state = State::kError;
    status.cause = fatal_error->cause;
    status.last_error = fatal_error;
    status.has_last_error_passed = false;
  } else if (has_ended && status.state != State::kCompleted) {
    status.state = State::kStopped;
    status.cause.reset();
  }
  if (plan_.variable_mask) hide_variables(status, *plan_.variable_mask);
  return status;
}

Status Monitor::status() const {
  Status now = read();
  const std::scoped_lock lock(mutex_);
  if (!readings_.empty() && !has_ended_)
    add_rates(now, readings_.front().status, Clock::now() - readings_.front().at);
  return now;
}

Status Monitor::status_with_counts() {
  Status now = status();
  if (now.state == State::kStarting) return now;
  const auto counts = stored_counts_.counts();
  for (NodeStatus& node : now.nodes) {
    if (counts.contains(node.name))
      (node.role == Role::kSink ? node.dead_letters : node.keys) = counts.at(node.name);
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

void Monitor::end(const Result<>& outcome) {
  const std::scoped_lock lock(mutex_);
  has_ended_ = true;
  if (!outcome) fatal_error_ = {std::chrono::system_clock::now(), outcome.error().describe()};
  ended_.notify_all();
}

bool Monitor::wait_for_end(std::chrono::milliseconds patience) const {
  std::unique_lock lock(mutex_);
  return ended_.wait_for(lock, patience, [&] { return has_ended_; });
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
    if (node.progress) moment.lag.widen_to(node.progress->lag);
  }
  if (history_.size() == kMomentsKept) history_.pop_front();
  history_.push_back(moment);
  if (readings_.size() == kSecondsInRates) readings_.pop_front();
  readings_.push_back(std::move(now));
}

}  // namespace penstock::engine
