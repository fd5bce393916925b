#include "engine/runner.h"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "base/retry.h"
#include "engine/flow.h"
#include "engine/resume.h"

namespace penstock::engine {
namespace {

std::string label(const SourceNode& node) { return fmt::format("source '{}'", node.name); }
std::string label(const TableNode& node) { return fmt::format("dynamic table '{}'", node.name); }
std::string label(const SinkNode& node) { return fmt::format("sink '{}'", node.name); }

// One run of a pipeline, from finding where everything stands to moving rows.
class Run {
 public:
  Run(const Plan& plan, Log log, std::stop_token stop)
      : plan_(plan), log_(std::move(log)), stop_(std::move(stop)) {}

  Result<> execute(RunOptions options) {
    TRY(locate_sources());
    // Nothing is created, cleared or taken over until everything is known to be in order.
    for (const auto& node : plan_.tables)
      TRY(attempt(node, [&] { return node.table->check(stop_); }));
    for (const auto& node : plan_.sinks)
      TRY(attempt(node, [&] { return node.sink->check(stop_); }));
    for (const auto& node : plan_.tables)
      TRY(attempt(node, [&] { return node.table->open(stop_); }));
    TRY(open_sinks(options.clear_state));
    for (ActiveSink& sink : sinks_) TRY(reroute(sink));

    log_.info("pipeline '{}' is running", plan_.name);
    TRY(flow(plan_, ranges_, plan_.job ? LaneEnd::kAtRangeEnd : LaneEnd::kNever, sinks_, log_,
             stop_));
    log_.info("pipeline '{}' is complete", plan_.name);
    return {};
  }

 private:
  template <class Node, class Step>
  std::invoke_result_t<Step&> attempt(const Node& node, Step step) const {
    return retry(label(node), log_, stop_, std::move(step));
  }

  Result<> locate_sources() {
    for (const SourceNode& node : plan_.sources) {
      const Extent extent =
          TRY(attempt(node, [&] { return node.source->locate(node.range, stop_); }));
      extents_.emplace(node.name, extent);
      ScanFilter& range = ranges_[node.name] = node.range;
      const std::string& unit = node.source->shape().unit_name;
      if (plan_.job && !range.last_unit) {
        range.last_unit = extent.last_unit;
        if (extent.start.through.unit > extent.last_unit) {
          log_.warn("{} starts at {} {}, after its newest, {}", label(node), unit,
                    extent.start.through.unit + 1, extent.last_unit);
        }
      } else if (plan_.job && *range.last_unit > extent.last_unit) {
        log_.info("{} is at {} {}; the job will wait for {}", label(node), unit, extent.last_unit,
                  *range.last_unit);
      } else if (!plan_.job && range.last_unit) {
        log_.info("{} ends at {} {}; add `job: true` to exit there", label(node), unit,
                  *range.last_unit);
      }
    }
    return {};
  }

  Result<> open_sinks(bool clear_state) {
    std::vector<std::optional<SinkState>> stored;
    stored.reserve(plan_.sinks.size());
    for (const SinkNode& node : plan_.sinks) {
      stored.push_back(TRY(attempt(node, [&] { return node.sink->open(clear_state, stop_); })));
    }
    sinks_ = TRY(resume(plan_, extents_, stored, log_));
    Checkpoint origin;
    for (std::size_t i = 0; i < sinks_.size(); ++i) {
      const auto& [node, state] = sinks_[i];
      if (state != stored[i]) TRY(attempt(*node, [&] { return node->sink->store(state, stop_); }));
      keep_earliest(origin, state.origin);
    }
    // A rewind can reach back past the place where the pipeline began.
    for (auto& [stream, range] : ranges_) {
      range.first_unit = std::max(range.first_unit.value_or(0), origin.at(stream).through.unit + 1);
    }
    return {};
  }

  // Writers that stand at different places are brought level under the old routing first, since
  // under the new one no cursor would say which rows are written.
  Result<> reroute(ActiveSink& sink) {
    const SinkNode& node = *sink.node;
    const Routing wanted{node.writers, node.sink->key()};
    if (sink.state.routing == wanted) return {};
    const auto& writers = sink.state.writers;
    if (std::ranges::adjacent_find(writers, std::ranges::not_equal_to{}) != writers.end()) {
      log_.info("{}: bringing its {} writers level", label(node), writers.size());
      Ranges whole = ranges_;
      for (const SourceNode& source : plan_.sources) {
        whole[source.name].last_unit = source.range.last_unit;
      }
      TRY(flow(plan_, whole, LaneEnd::kWhenLevel, {&sink, 1}, log_, stop_));
    }
    // They can still differ in a stream that the pipeline no longer reads.
    for (const auto& entry : writers.front()) {
      const std::string& stream = entry.first;
      const auto stands_there = [&](const Checkpoint& writer) {
        const auto found = writer.find(stream);
        return found != writer.end() && found->second.through == entry.second.through;
      };
      if (!std::ranges::all_of(writers, stands_there)) {
        return fail(fmt::format("{}: its writers stopped at different places in source '{}', which "
                                "no longer feeds it",
                                label(node), stream),
                    "change `parallelism` and the sources in two separate runs");
      }
    }
    sink.state.routing = wanted;
    sink.state.writers = std::vector(wanted.writers, writers.front());
    return attempt(node, [&] { return node.sink->store(sink.state, stop_); });
  }

  const Plan& plan_;
  Log log_;
  std::stop_token stop_;
  Extents extents_;
  Ranges ranges_;
  std::vector<ActiveSink> sinks_;
};

}  // namespace

std::vector<Error> check_connections(const Plan& plan, std::stop_token stop) {
  std::vector<Error> failures;
  const auto note = [&](const auto& node, auto result) {
    if (!result) failures.push_back(std::move(result).error().during(label(node)));
  };
  for (const auto& node : plan.sources) note(node, node.source->locate(node.range, stop));
  for (const auto& node : plan.tables) note(node, node.table->check(stop));
  for (const auto& node : plan.sinks) note(node, node.sink->check(stop));
  return failures;
}

Result<> run(const Plan& plan, RunOptions options, const Log& log, std::stop_token stop) {
  auto result = Run(plan, log, std::move(stop)).execute(options);
  plan.decode_tally->report();
  if (result || result.error().retry != Retry::kStopped) return result;
  log.info("pipeline '{}' has stopped", plan.name);
  return {};
}

}  // namespace penstock::engine
