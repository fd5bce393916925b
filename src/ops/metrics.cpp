#include "ops/metrics.h"

#include <algorithm>
#include <vector>

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

namespace penstock::ops {
namespace {

using engine::State;
using Labels = std::vector<prometheus::ClientMetric::Label>;
using Role = engine::NodeStatus::Role;

class Families {
 public:
  explicit Families(std::string pipeline) : pipeline_(std::move(pipeline)) {}

  // A name that ends in _total is a counter's.
  template <class Number>
  void add(std::string_view suffix, std::string_view help, Labels labels, Number value) {
    const std::string name = "penstock_" + std::string(suffix);
    auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
    if (family == families_.end()) {
      using enum prometheus::MetricType;
      family = families_.insert(
          family, {name, std::string(help), name.ends_with("_total") ? Counter : Gauge});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    metric.label = std::move(labels);
    metric.label.insert(metric.label.begin(), {"pipeline", pipeline_});
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
  }

  std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::string pipeline_;
  std::vector<prometheus::MetricFamily> families_;
};

template <class Duration>
double in_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

void add_node(Families& all, const engine::NodeStatus& node) {
  const Labels own{{"node", node.name}};
  all.add("rows_total", "Rows that left a node; for a sink, rows committed.",
          {own[0], {"role", std::string(name_of(node.role))}}, node.rows);
  if (const auto& progress = node.progress) {
    all.add("source_committed", "The last block that every sink has committed.", own,
            progress->committed);
    all.add("source_newest", "The newest block seen.", own, progress->newest);
    all.add("source_lag", "Blocks that are due to a sink and not committed.", own,
            progress->lag.units);
    if (progress->lag.time) {
      all.add("source_lag_seconds", "The longest lag of a source's sinks.", own,
              in_seconds(*progress->lag.time));
    }
    if (progress->finalized)
      all.add("source_finalized", "The newest final block.", own, *progress->finalized);
    if (progress->head_age) {
      all.add("source_head_age_seconds", "The age of the newest block, when last asked for.", own,
              in_seconds(*progress->head_age));
    }
  }
  if (node.role == Role::kSource) {
    all.add("source_failing", "1 while a source's node fails, hangs or is older than max_lag.", own,
            node.trouble.has_value());
  }
  if (node.lag && node.lag->time) {
    all.add("sink_lag_seconds", "How long a sink's oldest missing block has been due.", own,
            in_seconds(*node.lag->time));
  }
  if (node.keys) all.add("dynamic_table_keys", "Keys in a dynamic table.", own, *node.keys);
  if (node.age) {
    all.add("dynamic_table_age_seconds", "The time since a cache was refreshed.", own,
            in_seconds(*node.age));
  }
  if (const auto& backfill = node.backfill) {
    all.add("backfill_keys_waiting", "Keys whose history is waiting or being read.", own,
            backfill->backlog.waiting);
    all.add("backfill_keys_failed", "Keys whose history has failed.", own,
            backfill->backlog.failed);
    all.add("backfill_blocks_left", "Blocks left for the key that has most.", own,
            backfill->backlog.blocks_left);
    if (const auto left = backfill->time_left())
      all.add("backfill_seconds_left", "The time until no key waits.", own, in_seconds(*left));
  }
  if (node.dead_letters)
    all.add("sink_dead_letters", "Rejected rows that a sink keeps.", own, *node.dead_letters);
  if (node.role == Role::kSink) {
    all.add("sink_commits_total", "Commits of a sink.", own, node.commits);
    all.add("sink_failing", "1 while a sink's writes fail or hang.", own, node.trouble.has_value());
  }
}

void add_calls(Families& all, const CallTally& tally) {
  const Labels own{{"chain", tally.chain}, {"endpoint", tally.endpoint}, {"method", tally.method}};
  all.add("rpc_calls_total", "JSON-RPC calls sent.", own, tally.calls);
  all.add("rpc_errors_total", "Calls that were refused or got no answer.", own, tally.errors);
  all.add("rpc_received_bytes_total", "Bytes of answers, once decompressed.", own, tally.bytes);
}

void add_state(Families& all, State current) {
  using enum engine::State;
  for (const State state :
       {kStarting, kRunning, kLagging, kDegraded, kCompleted, kStopped, kError}) {
    all.add("state", "1 for the pipeline's state.", {{"state", std::string(name_of(state))}},
            state == current);
  }
}

void add_last_error(Families& all, std::chrono::system_clock::time_point time) {
  all.add("last_error_time_seconds", "When something last failed.", {},
          in_seconds(time.time_since_epoch()));
}

}  // namespace

std::string metrics_text(const engine::Status& status) {
  Families all(status.pipeline);
  add_state(all, status.state);
  all.add("start_time_seconds", "When the process began.", {},
          in_seconds(status.started_at.time_since_epoch()));
  if (status.last_error) add_last_error(all, status.last_error->since);
  all.add("memory_bytes", "Resident memory.", {}, status.memory_bytes);
  all.add("memory_budget_bytes", "The memory that resource_size grants.", {},
          status.memory_budget_bytes);
  if (status.max_lag)
    all.add("max_lag_seconds", "The pipeline's max_lag.", {}, in_seconds(*status.max_lag));
  for (const engine::NodeStatus& node : status.nodes) add_node(all, node);
  for (const CallTally& tally : status.calls) add_calls(all, tally);
  return all.text();
}

std::string metrics_text(const Failure& failure) {
  Families all(failure.pipeline);
  add_state(all, State::kError);
  add_last_error(all, failure.time);
  return all.text();
}

}  // namespace penstock::ops
