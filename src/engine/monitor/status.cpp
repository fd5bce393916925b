#include "engine/monitor/status.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <utility>

#include <fmt/chrono.h>

#include "base/text/json_object.h"

namespace penstock::engine {
namespace {

std::string time_text(std::chrono::system_clock::time_point moment) {
  return fmt::format("{:%FT%TZ}", std::chrono::floor<std::chrono::seconds>(moment));
}

std::optional<double> tenths(std::optional<Seconds> time) {
  return time.transform([](Seconds known) { return std::round(10 * known.count()) / 10; });
}

JsonObject as_json(const CallTally& tally) {
  return JsonObject()
      .add("chain", tally.chain)
      .add("endpoint", tally.endpoint)
      .add("method", tally.method)
      .add("calls", tally.calls)
      .add("errors", tally.errors)
      .add("bytes", tally.bytes);
}

JsonObject as_json(const SourceProgress& progress) {
  const auto left = progress.time_left();
  return JsonObject()
      .add("unit", progress.unit_name)
      .add("first", progress.first)
      .add("committed", progress.committed)
      .add("newest", progress.newest)
      .add("last", progress.last)
      .add("finalized", progress.finalized)
      .add("head_age_seconds", tenths(progress.head_age))
      .add("lag", progress.lag.units)
      .add("lag_seconds", tenths(progress.lag.time))
      .add("waiting_for", progress.waiting_for())
      .add("percent", progress.percent())
      .add("seconds_left", left ? std::optional(left->count()) : std::nullopt);
}

JsonObject as_json(const BackfillProgress& progress) {
  return JsonObject()
      .add("keys_waiting", progress.backlog.waiting)
      .add("keys_failed", progress.backlog.failed)
      .add("blocks_left", progress.backlog.blocks_left)
      .add("seconds_left", progress.time_left().transform([](auto left) { return left.count(); }));
}

std::optional<std::chrono::seconds> time_for(double work, double per_second) {
  constexpr double kYear = 365.0 * 24 * 3600;
  if (work == 0 || per_second <= 0) return std::nullopt;
  return std::chrono::seconds(std::llround(std::min(work / per_second, 100 * kYear)));
}

JsonObject as_json(const NodeStatus& node) {
  JsonObject json;
  json.add("name", node.name)
      .add("role", name_of(node.role))
      .add("inputs", node.inputs)
      .add("checks", node.checks)
      .add("rows", node.rows)
      .add("rows_per_second", std::round(10 * node.rows_per_second) / 10);
  if (node.progress) json.add("progress", as_json(*node.progress));
  if (node.role == NodeStatus::Role::kTable) {
    json.add("keys", node.keys)
        .add("age_ms", node.age ? std::optional(node.age->count()) : std::nullopt);
  }
  if (node.backfill) json.add("backfill", as_json(*node.backfill));
  if (node.role == NodeStatus::Role::kSource) json.add("trouble", node.trouble);
  if (node.role == NodeStatus::Role::kSink) {
    json.add("commits", node.commits)
        .add("trouble", node.trouble)
        .add("emit", node.emit.text())
        .add("dead_letters", node.dead_letters)
        .add("lag", node.lag.transform([](const Lag& lag) { return lag.units; }))
        .add("lag_seconds", node.lag ? tenths(node.lag->time) : std::nullopt);
  }
  return json;
}

}  // namespace

void Lag::add(const Lag& other) { widen_to({units + other.units, other.time}); }

void Lag::widen_to(const Lag& other) {
  units = std::max(units, other.units);
  time = time && other.time ? std::max(time, other.time) : std::nullopt;
}

double SourceProgress::percent() const {
  if (is_complete) return 100;
  const std::int64_t reached = std::max(committed, first - 1);
  const std::int64_t target = waits_for_last && last ? *last : reached + lag.units;
  if (reached >= target) return waiting_for() ? 0 : 100;
  const auto done = static_cast<double>(reached - first + 1);
  return std::floor(1000 * done / (static_cast<double>(target - first) + 1)) / 10;
}

std::optional<std::string> SourceProgress::waiting_for() const {
  if (lag.units > 0 || is_complete) return std::nullopt;
  const bool is_short = waits_for_last && last && committed < *last;
  if (newest < first - 1 || (is_short && newest < *last)) return fmt::format("new {}s", unit_name);
  if (!is_short) return std::nullopt;
  return emit.is_finalized ? "finality" : "confirmations";
}

std::optional<std::chrono::seconds> SourceProgress::time_left() const {
  constexpr Seconds kOverdueAfter{3};
  const auto at_this_pace = [&](std::int64_t units) {
    return Seconds(lag_closed_per_second > 0 ? static_cast<double>(units) / lag_closed_per_second
                                             : 0);
  };
  const std::int64_t cheap_units = lag.units - costly_units;
  if (!lag.time || (cheap_units > 0 && lag_closed_per_second <= 0)) return std::nullopt;
  Seconds left = at_this_pace(cheap_units) +
                 std::max(at_this_pace(costly_units),
                          static_cast<double>(costly_units) * time_per_costly_unit);
  // The costly ones arrive together, so the time that they have taken so far comes off.
  if (cheap_units == 0) left -= standstill;
  if (left <= Seconds() || (cheap_units > 0 && standstill > left + kOverdueAfter))
    return std::nullopt;
  return time_for(std::ceil(left.count()), 1);
}

std::optional<std::chrono::seconds> BackfillProgress::time_left() const {
  return time_for(backlog.work_left, work_done_per_second);
}

double Status::rows_written_per_second() const {
  double total = 0;
  for (const NodeStatus& node : nodes) {
    if (node.role == NodeStatus::Role::kSink) total += node.rows_per_second;
  }
  return total;
}

std::string roughly(Seconds time) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time).count();
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m {:02}s", whole / 60, whole % 60);
  return fmt::format("{}h {:02}m", whole / 3600, whole / 60 % 60);
}

std::string_view name_of(State state) {
  return std::array{"starting", "running", "lagging", "degraded", "completed", "stopped", "error"}
      .at(std::to_underlying(state));
}

std::string_view name_of(NodeStatus::Role role) {
  return std::array{"source", "transform", "dynamic_table", "sink"}.at(std::to_underlying(role));
}

std::string to_json(const Status& status) {
  const auto error = status.last_error.transform([&](const ActiveError& last) {
    return JsonObject()
        .add("time", time_text(last.since))
        .add("message", last.cause)
        .add("has_passed", status.has_last_error_passed);
  });
  std::vector<JsonObject> nodes;
  nodes.reserve(status.nodes.size());
  for (const NodeStatus& node : status.nodes) nodes.push_back(as_json(node));
  std::vector<JsonObject> calls;
  calls.reserve(status.calls.size());
  for (const CallTally& tally : status.calls) calls.push_back(as_json(tally));
  return JsonObject()
      .add("name", status.pipeline)
      .add("job", status.job)
      .add("state", name_of(status.state))
      .add("cause", status.cause)
      .add("time", time_text(std::chrono::system_clock::now()))
      .add("started_at", time_text(status.started_at))
      .add("last_error", error)
      .add("max_lag_seconds", tenths(status.max_lag))
      .add("memory_bytes", status.memory_bytes)
      .add("memory_budget_bytes", status.memory_budget_bytes)
      .add("nodes", nodes)
      .add("rpc", calls)
      .text();
}

}  // namespace penstock::engine
