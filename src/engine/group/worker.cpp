#include "engine/group/worker.h"

#include <algorithm>
#include <deque>
#include <utility>

#include <fmt/format.h>

#include "base/retry.h"
#include "engine/group/consumer.h"
#include "engine/monitor/run_stats.h"
#include "engine/runner.h"
#include "engine/start/preflight.h"

namespace penstock::engine {
namespace {

// A worker that cannot work does not join, since that would disturb the others.
Result<> prepare(const Plan& plan, bool clear_state, const Log& log, std::stop_token stop) {
  BoundsBySource all_bounds;
  for (const SourceNode& node : plan.sources) {
    all_bounds[node.name] =
        TRY(retry(node.label(), log, stop, [&] { return node.source->locate(node.range, stop); }));
  }
  for (const TableNode& node : plan.tables)
    TRY(retry(node.table->label(), log, stop, [&] { return node.table->store().check(stop); }));
  std::vector<CheckedSink> sinks;
  for (const SinkNode& node : plan.sinks) {
    auto reached = during(node.sink->reach(stop), [&] { return node.label(); });
    if (!reached && reached.error().retry != Retry::kBackoff) return reached;
    sinks.push_back(TRY(retry(node.label(), log, stop, [&] {
      return check_sink(plan, node, all_bounds, clear_state, log, stop);
    })));
  }
  TRY(retry({}, log, stop,
            [&] { return check_sinks_together(plan, all_bounds, clear_state, sinks, stop); }));
  for (const TableNode& node : plan.tables) {
    TRY(retry(node.table->label(), log, stop, [&] { return node.table->store().open(stop); }));
    TRY(retry(node.table->label(), log, stop, [&] { return node.table->load(stop); }));
  }
  warn_of_empty_lists(plan, log, stop);
  return {};
}

Result<> work(const Plan& plan, std::deque<GroupConsumer>& members, const Log& log,
              std::stop_token stop) {
  for (bool is_running = false; !stop.stop_requested();) {
    for (GroupConsumer& member : members) {
      if (TRY(member.step())) return {};
    }
    if (is_running || !std::ranges::all_of(members, &GroupConsumer::is_running)) continue;
    is_running = true;
    plan.run_stats->set_phase(State::kRunning);
    log_running(plan, log);
  }
  return stopped();
}

}  // namespace

bool runs_as_group(const Plan& plan) {
  return std::ranges::any_of(plan.sources,
                             [](const SourceNode& node) { return is_partitioned(*node.source); });
}

void enforce_group_rules(const Plan& plan, const std::map<std::string, config::Settings>& settings,
                         Diagnostics& diagnostics) {
  if (!runs_as_group(plan)) return;
  for (const SourceNode& node : plan.sources) {
    if (is_partitioned(*node.source)) continue;
    diagnostics.error(
        settings.at(node.name).span("type"),
        fmt::format("{} cannot run beside a kafka source: every worker would read all of it",
                    node.label()),
        "give it a pipeline of its own, which can write to the same tables");
  }
  for (const TableNode& node : plan.tables) {
    const config::Settings& own = settings.at(node.name);
    if (!node.upstream.empty()) {
      diagnostics.error(
          own.span("sql"),
          fmt::format("{} cannot be filled by `sql` in a pipeline that reads Kafka: the rows of "
                      "different partitions have no order",
                      node.table->label()),
          "remove `sql`, and fill the Postgres table from another pipeline or with `penstock "
          "table add`");
    } else if (own.text_or("backend_type", "") == "InMemory") {
      diagnostics.warning(
          own.span("backend_type"),
          fmt::format("workers on other machines do not see the keys of {}", node.table->label()),
          "to share them, use `backend_type: Postgres`");
    }
  }
}

Result<> run_as_worker(const Plan& plan, bool clear_state, const Log& log, std::stop_token stop) {
  TRY(prepare(plan, clear_state, log, stop));
  std::deque<GroupConsumer> members;
  for (const SourceNode& node : plan.sources) {
    const auto feeds = [&](const SinkNode& sink) { return sink.upstream.contains(node.name); };
    if (std::ranges::none_of(plan.sinks, feeds)) continue;
    const auto& source = dynamic_cast<const PartitionedSource&>(*node.source);
    auto membership = TRY(during(source.join(), [&] { return node.label(); }));
    members.emplace_back(plan, node, std::move(membership), log);
  }
  if (clear_state) {
    for (GroupConsumer& member : members) TRY(member.insist_on_being_alone(stop));
    for (GroupConsumer& member : members) TRY(member.start_over(stop));
  }

  Result<> outcome = work(plan, members, log, stop);
  for (GroupConsumer& member : members) member.ask_to_end();
  for (GroupConsumer& member : members) {
    auto finished = member.finish();
    const bool has_failed = !outcome && outcome.error().retry != Retry::kStopped;
    if (!finished && !has_failed) outcome = std::move(finished);
  }
  if (!outcome) return outcome;
  plan.run_stats->set_phase(State::kCompleted);
  log_complete(plan, log);
  return {};
}

}  // namespace penstock::engine
