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

JsonObject as_json(const SourceProgress& progress) {
  const auto left = progress.time_left();
  return JsonObject()
      .add("unit", progress.unit_name)
      .add("first", progress.first)
      .add("committed", progress.committed)
      .add("newest", progress.newest)
      .add("last", progress.last)
      .add("lag", progress.lag())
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
  if (node.role == NodeStatus::Role::kSink) {
    json.add("commits", node.commits).add("trouble", node.trouble);
  }
  return json;
}

}  // namespace

std::int64_t SourceProgress::target() const { return last.value_or(newest); }

std::int64_t SourceProgress::lag() const {
  return std::max<std::int64_t>(std::min(newest, target()) - std::max(committed, first - 1), 0);
}

double SourceProgress::percent() const {
  if (target() < first || committed >= target()) return 100;
  const auto done = static_cast<double>(std::max<std::int64_t>(committed - first + 1, 0));
  return std::floor(1000 * done / (static_cast<double>(target() - first) + 1)) / 10;
}

std::optional<std::chrono::seconds> SourceProgress::time_left() const {
  return time_for(static_cast<double>(lag()), lag_closed_per_second);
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

std::string_view name_of(State state) {
  return std::array{"starting", "running", "degraded", "completed"}.at(std::to_underlying(state));
}

std::string_view name_of(NodeStatus::Role role) {
  return std::array{"source", "transform", "dynamic_table", "sink"}.at(std::to_underlying(role));
}

std::string to_json(const Status& status) {
  const auto error = status.last_error.transform([](const ActiveError& last) {
    return JsonObject().add("time", time_text(last.since)).add("message", last.cause);
  });
  std::vector<JsonObject> nodes;
  nodes.reserve(status.nodes.size());
  for (const NodeStatus& node : status.nodes) nodes.push_back(as_json(node));
  return JsonObject()
      .add("name", status.pipeline)
      .add("job", status.job)
      .add("state", name_of(status.state))
      .add("cause", status.cause)
      .add("started_at", time_text(status.started_at))
      .add("last_error", error)
      .add("memory_bytes", status.memory_bytes)
      .add("memory_budget_bytes", status.memory_budget_bytes)
      .add("nodes", nodes)
      .text();
}

}  // namespace penstock::engine
