#include "engine/runner.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <ranges>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/retry.h"
#include "connector/partitions.h"
#include "connector/streams.h"
#include "engine/flow.h"
#include "engine/group/worker.h"
#include "engine/history/opening.h"
#include "engine/monitor/run_stats.h"
#include "engine/plan/pushdown.h"
#include "engine/start/adoption.h"
#include "engine/start/clearing.h"
#include "engine/start/preflight.h"
#include "engine/start/rerouting.h"
#include "engine/start/resume.h"
#include "engine/start/shared_keys.h"

namespace penstock::engine {
namespace {

// A run that must resume after this long is not failing over and over.
constexpr std::chrono::seconds kHasWorkedAfter{2};

std::string label(const SourceNode& node) { return node.label(); }
std::string label(const TableNode& node) { return node.table->label(); }
std::string label(const SinkNode& node) { return node.label(); }

// One run of a pipeline, from finding where everything stands to moving rows.
class Run {
 public:
  Run(const Plan& plan, Log log, std::stop_token stop)
      : plan_(plan), log_(std::move(log)), stop_(std::move(stop)) {}

  Result<> execute(RunOptions options) {
    TRY(locate_sources());
    clears_state_ = options.clear_state;
    for (Backoff backoff(log_);;) {
      auto outcome = resume_and_flow(backoff);
      plan_.run_stats->set_phase(outcome ? State::kCompleted : State::kStarting);
      if (outcome || outcome.error().retry != Retry::kResume) return outcome;
      // Its holder resumes it, from where the group stands by now.
      if (is_part()) return outcome;
      Error error = std::move(outcome).error();
      error.retry = Retry::kBackoff;
      error.hint = "the pipeline resumes from what is stored now";
      TRY(backoff.wait_after(std::move(error), stop_));
    }
  }

 private:
  bool is_part() const { return is_partition(*plan_.sources.front().source); }
  bool is_whole() const { return !is_part() && !plan_.is_rebuild; }

  Result<> resume_and_flow(Backoff& backoff) {
    // Nothing is created, cleared or taken over until everything is known to be in order.
    for (const auto& node : plan_.tables)
      TRY(attempt(node, [&] { return node.table->check(stop_); }));
    TRY(check_sinks());
    TRY(adopt_positions());
    for (const auto& node : plan_.tables)
      TRY(attempt(node, [&] { return node.table->store().open(stop_); }));
    // The sinks come first, so that an older copy cannot write rows judged by a cleared table.
    Checkpoint origin = TRY(open_sinks());
    TRY(open_fillers(origin));
    TRY(open_history({plan_, all_bounds_, origin, checked_, clears_state_}, sinks_, log_, stop_));
    clears_state_ = false;
    TRY(show_sources_their_cursors());
    for (const auto& node : plan_.tables)
      TRY(attempt(node, [&] { return node.table->load(stop_); }));
    // A rewind can reach back past the place where the pipeline began.
    for (const SourceNode& source : plan_.sources) {
      ranges_.at(source.name).first_unit =
          std::max(source.range.first_unit.value_or(0), origin.at(source.name).through.unit + 1);
      plan_.run_stats->set_stretch(
          source.name, {ranges_.at(source.name), all_bounds_.at(source.name).last_unit});
    }
    for (ActiveSink& sink : sinks_) {
      if (!sink.failure) TRY(reroute(sink, [&] { return level_writers(sink); }, log_, stop_));
    }
    if (!is_part()) warn_of_empty_lists(plan_, log_, stop_);

    has_run_ = true;
    backoff.resolve();
    plan_.run_stats->set_phase(State::kRunning);
    if (is_whole()) log_running(plan_, log_);
    const auto began = std::chrono::steady_clock::now();
    auto flowed = flow(plan_, ranges_, Goal::kReadOn, sinks_, fillers_for(nullptr),
                       Neighbours(plan_, all_bounds_, checked_, log_), log_, stop_);
    if (std::chrono::steady_clock::now() - began > kHasWorkedAfter) backoff.reset();
    // A stop that nobody asked for is that of a sink which has had enough, and completes the run.
    if (!flowed && (flowed.error().retry != Retry::kStopped || stop_.stop_requested()))
      return flowed;
    if (is_whole()) log_complete(plan_, log_);
    return {};
  }

  template <class Node, class Step>
  std::invoke_result_t<Step&> attempt(const Node& node, Step step) const {
    return retry(label(node), log_, stop_, std::move(step));
  }

  Result<> locate_sources() {
    for (const SourceNode& node : plan_.sources) {
      const SourceBounds bounds =
          TRY(attempt(node, [&] { return node.source->locate(node.range, stop_); }));
      all_bounds_.emplace(node.name, bounds);
      if (!has_run_) {
        TRY(attempt(
            node, [&] { return node.source->check(all_required_rows(plan_, node), log_, stop_); }));
      }
      ScanFilter& range = ranges_[node.name] = node.range;
      const std::string& unit = node.source->shape().unit_name;
      if (plan_.job && !range.last_unit) {
        range.last_unit = bounds.last_unit;
        if (bounds.start.through.unit > bounds.last_unit) {
          log_.warn("{} starts at {} {}, after its newest, {}", label(node), unit,
                    bounds.start.through.unit + 1, bounds.last_unit);
        }
      } else if (plan_.job && *range.last_unit > bounds.last_unit) {
        log_.info("{} is at {} {}; the job will wait for {}", label(node), unit, bounds.last_unit,
                  *range.last_unit);
      } else if (!plan_.job && range.last_unit) {
        log_.info("{} ends at {} {}; add `job: true` to exit there", label(node), unit,
                  *range.last_unit);
      }
    }
    return {};
  }

  // Once the pipeline has run, a sink that can no longer be opened is held where it stood.
  Result<> hold_or_fail(std::size_t sink, Error error) {
    if (!has_run_ || !holds_sinks(error)) return std::unexpected(std::move(error));
    failures_[sink] = std::move(error);
    return {};
  }

  Result<> check_sinks() {
    checked_.clear();
    failures_.assign(plan_.sinks.size(), std::nullopt);
    for (const SinkNode& node : plan_.sinks) {
      auto checked = [&]() -> Result<CheckedSink> {
        auto reached = during(node.sink->reach(stop_), [&] { return label(node); });
        if (!reached && reached.error().retry != Retry::kBackoff) TRY(std::move(reached));
        return attempt(
            node, [&] { return check_sink(plan_, node, all_bounds_, clears_state_, log_, stop_); });
      }();
      if (!checked) TRY(hold_or_fail(checked_.size(), checked.error()));
      checked_.push_back(checked ? *std::move(checked) : CheckedSink{&node});
    }
    if (has_run_) {
      for (const CheckedSink& sink : checked_)
        TRY(attempt(*sink.node, [&] { return check_lists_remain(plan_, sink, stop_); }));
      return plan_adoptions_again();
    }
    // The worker has judged the sinks for all its partitions.
    if (!is_part()) {
      TRY(retry({}, log_, stop_, [&] {
        return check_sinks_together(plan_, all_bounds_, clears_state_, checked_, stop_);
      }));
    }
    TRY(resume(plan_, all_bounds_, states_of(checked_), Log()));
    return {};
  }

  // A failover can take an adoption back, also one of an earlier run.
  Result<> plan_adoptions_again() {
    if (is_part()) return {};
    return retry({}, log_, stop_, [&] {
      return plan_adoptions(plan_, all_bounds_, /*clear_state=*/false, checked_, stop_);
    });
  }

  // The sinks come before the tables, since they refuse if the other name is a copy's that has
  // taken over. They note the old name, by which the tables are found after a kill.
  Result<> adopt_positions() {
    if (!has_run_) TRY(copy_local_tables());
    for (const CheckedSink& sink : checked_) {
      for (const StoredSink* own : sink.own_positions(plan_)) {
        if (own->writes != StoredSink::Writes::kElsewhere || has_run_) continue;
        log_.warn(
            "{} has another address than when it last ran, and sends it only the rows that "
            "follow; --clear-state sends it all",
            sink.node->label());
      }
      if (!sink.adoption) continue;
      TRY(attempt(*sink.node, [&] { return sink.node->sink->adopt(*sink.adoption, stop_); }));
      log_.info("{}", describe(*sink.adoption, plan_, *sink.node));
    }
    for (const std::string& name : former_names(plan_, checked_)) {
      for (const TableNode& node : plan_.tables)
        TRY(attempt(node, [&] { return node.table->adopt(name, stop_); }));
    }
    return {};
  }

  // The old name keeps them, so they can go first, and no sink is ever without its lists.
  Result<> copy_local_tables() {
    for (const CheckedSink& sink : checked_) {
      if (!sink.adoption || sink.adoption->pipeline == plan_.name) continue;
      for (const TableNode& node : plan_.tables | std::views::filter(&TableNode::is_local))
        TRY(attempt(node, [&] { return node.table->adopt(sink.adoption->pipeline, stop_); }));
    }
    return {};
  }

  Result<std::optional<SinkState>> open_sink(const CheckedSink& checked) const {
    Sink& sink = *checked.node->sink;
    for (const auto& [shard, clearing] : checked.shard_clearings) {
      TRY(sink.for_shard({shard})->open(clearing, stop_));
    }
    if (checked.merge) {
      TRY(sink.merge_shards(*checked.merge, stop_));
      log_.info("{} has taken over from its shards", checked.node->label());
    }
    if (clears_state_) return sink.open(TRY(plan_clearing(plan_, sink, all_bounds_, stop_)), stop_);
    auto opened = TRY(sink.open(std::nullopt, stop_));
    if (!opened || !checked.state) return opened;
    for (const std::string& stream : std::views::keys(checked.state->writers.front())) {
      if (is_cleared(stream) || opened->writers.front().contains(stream)) continue;
      return std::unexpected(Error{.message = "its position has changed since it was checked",
                                   .retry = Retry::kResume});
    }
    return opened;
  }

  // Returns the earliest place at which any of them began each stream.
  Result<Checkpoint> open_sinks() {
    std::vector<std::optional<SinkState>> stored(checked_.size());
    for (std::size_t i = 0; i < checked_.size(); ++i) {
      if (!failures_[i]) {
        auto opened = attempt(plan_.sinks[i], [&] { return open_sink(checked_[i]); });
        if (!opened) TRY(hold_or_fail(i, opened.error()));
        stored[i] = std::move(opened).value_or(std::nullopt);
      }
      if (failures_[i]) stored[i] = sinks_[i].state;
    }
    sinks_ = TRY(resume(plan_, all_bounds_, stored, log_));
    log_resumption(plan_, sinks_, stored, log_);
    if (!has_run_)
      state_id_ = TRY(retry({}, log_, stop_, [&] { return state_id_of(plan_, stop_); }));

    Checkpoint origin;
    stored_writers_.clear();
    for (std::size_t i = 0; i < sinks_.size(); ++i) {
      const SinkNode& node = plan_.sinks[i];
      SinkState& state = sinks_[i].state;
      if (state_id_ && !state_id_->empty()) state.notes[std::string(note::kStateId)] = *state_id_;
      sinks_[i].failure = failures_[i];
      if (stored[i]) stored_writers_.append_range(state.writers);
      if (state != stored[i] && !failures_[i])
        TRY(attempt(node, [&] { return node.sink->store(state, stop_); }));
      keep_earliest(origin, state.origin);
    }
    if (!has_run_ && !is_part()) TRY(check_for_pipelines_that_started_too());
    return origin;
  }

  // Of two that start at once, at least one now finds the other's position.
  Result<> check_for_pipelines_that_started_too() {
    for (CheckedSink& sink : checked_) {
      if (!sink.own_positions(plan_).empty() || sink.doubles_rows()) continue;
      TRY(attempt(*sink.node, [&]() -> Result<> {
        sink.survey = TRY(sink.node->sink->survey(stop_));
        return check_keys_are_not_shared(plan_, all_bounds_, sink, checked_);
      }));
    }
    return {};
  }

  // A table begins no later than any sink, and adds where it began to `origin`.
  Result<> open_fillers(Checkpoint& origin) {
    fillers_.clear();
    for (const TableNode& node : plan_.tables) {
      if (!clears_state_) break;
      const std::int64_t removed =
          TRY(attempt(node, [&] { return node.table->store().clear(stop_); }));
      if (removed == 0 && node.upstream.empty()) continue;
      const bool starts_now = std::ranges::any_of(all_bounds_, [&](const auto& entry) {
        return node.upstream.contains(entry.first) && entry.second.starts_now;
      });
      if (removed > 0 && starts_now) {
        log_.warn(
            "{}: removed the {} keys that this pipeline had added; to find them again, start at an "
            "earlier block",
            label(node), removed);
      } else {
        log_.info("{}: removed the {} keys that this pipeline had added", label(node), removed);
      }
    }
    for (const SourceNode& source : plan_.sources) {
      const SourceBounds& bounds = all_bounds_.at(source.name);
      Checkpoint start = origin;
      keep_earliest(start, {{source.name, bounds.start}});
      start.at(source.name).identity = bounds.start.identity;
      for (const TableNode& node : plan_.tables) {
        if (!node.upstream.contains(source.name) || node.table->is_followed()) continue;
        fillers_.push_back(TRY(attempt(node, [&] {
          return TableFiller::resume(node, source, start.at(source.name), bounds.starts_now, log_,
                                     stop_);
        })));
        keep_earliest(origin, {{source.name, fillers_.back().origin()}});
      }
    }
    return {};
  }

  Result<> show_sources_their_cursors() {
    for (const SourceNode& node : plan_.sources) {
      std::vector<Cursor> cursors;
      for (const Checkpoint& writer : stored_writers_) {
        if (writer.contains(node.name)) cursors.push_back(writer.at(node.name));
      }
      for (const TableFiller& each : fillers_) {
        if (each.stream() == node.name) cursors.push_back(each.cursor());
      }
      TRY(attempt(node, [&] { return node.source->adopt(cursors, stop_); }));
    }
    return {};
  }

  // Those that the sink needs, or all.
  std::vector<TableFiller*> fillers_for(const SinkNode* sink) {
    std::vector<TableFiller*> chosen;
    for (TableFiller& each : fillers_) {
      if (sink == nullptr || sink->checked.contains(each.node().name)) chosen.push_back(&each);
    }
    return chosen;
  }

  Result<> level_writers(ActiveSink& sink) {
    Ranges whole = ranges_;
    for (const SourceNode& source : plan_.sources)
      whole[source.name].last_unit = source.range.last_unit;
    return flow(plan_, whole, Goal::kLevelWriters, {&sink, 1}, fillers_for(sink.node), {}, log_,
                stop_);
  }

  const Plan& plan_;
  Log log_;
  std::stop_token stop_;
  BoundsBySource all_bounds_;
  Ranges ranges_;
  bool clears_state_ = false;
  bool has_run_ = false;
  std::optional<std::string> state_id_;
  // These three are in the order of the plan's sinks.
  std::vector<CheckedSink> checked_;
  std::vector<std::optional<Error>> failures_;
  std::vector<ActiveSink> sinks_;
  std::vector<Checkpoint> stored_writers_;  // Of the sinks that keep a position.
  std::vector<TableFiller> fillers_;
};

}  // namespace

void log_running(const Plan& plan, const Log& log) {
  log.write(Log::Level::kInfo, fmt::format("pipeline '{}' is running", plan.name),
            {Log::Event::kRunning});
}

void log_complete(const Plan& plan, const Log& log) {
  log.write(Log::Level::kInfo, fmt::format("pipeline '{}' is complete", plan.name),
            {Log::Event::kComplete});
}

Findings check_connections(const Plan& plan, std::stop_token stop, bool clear_state,
                           const Log& log) {
  std::vector<Error> failures;
  const auto passes = [&](const auto& node, const auto& result) {
    if (!result) failures.push_back(Error(result.error()).during(label(node)));
    return result.has_value();
  };
  BoundsBySource all_bounds;
  for (const auto& node : plan.sources) {
    const auto bounds = node.source->locate(node.range, stop);
    if (!passes(node, bounds)) continue;
    all_bounds.emplace(node.name, *bounds);
    passes(node, node.source->check(all_required_rows(plan, node), log, stop));
  }
  for (const auto& node : plan.tables) passes(node, node.table->check(stop));
  std::vector<CheckedSink> sinks;
  for (const auto& node : plan.sinks) {
    passes(node, node.sink->reach(stop));
    auto checked = check_sink(plan, node, all_bounds, clear_state, Log(), stop);
    if (passes(node, checked)) sinks.push_back(*std::move(checked));
  }
  if (!failures.empty()) return {.failures = std::move(failures)};
  const auto resumed =
      check_sinks_together(plan, all_bounds, clear_state, sinks, stop).and_then([&] {
        return resume(plan, all_bounds, states_of(sinks), log);
      });
  if (!resumed) return {.failures = {resumed.error()}};
  Findings found;
  for (const CheckedSink& sink : sinks) {
    if (!sink.adoption) continue;
    log.info("{}", describe(*sink.adoption, plan, *sink.node));
    if (sink.adoption->pipeline != plan.name) found.adopted.insert(sink.adoption->pipeline);
  }
  return found;
}

void tell_of_pushed_lists(const Plan& plan, const Log& log) {
  for (const SourceNode& source : plan.sources) {
    const auto tables = all_required_rows(plan, source).tables();
    if (tables.empty()) continue;
    log.info(
        "{} sends the keys of '{}' to its endpoints, whose provider can see them; "
        "`pushdown: static` keeps them private",
        source.label(), fmt::join(tables, "', '"));
  }
}

void warn_of_empty_lists(const Plan& plan, const Log& log, std::stop_token stop) {
  for (const TableNode& node : plan.tables) {
    if (!node.upstream.empty()) continue;
    // Whoever needs the table reports a failure.
    const auto emptiness = node.table->store().describe_if_empty(stop);
    if (!emptiness || !*emptiness) continue;
    log.warn("{} is empty: {}{}", label(node), **emptiness,
             node.table->backfill() != nullptr
                 ? ""
                 : "; a key counts only for what is read after it is added");
  }
}

Result<> run_part(const Plan& part, const Log& log, std::stop_token stop) {
  return Run(part, log, std::move(stop)).execute({});
}

Result<> run(const Plan& plan, RunOptions options, const Log& log, std::stop_token stop) {
  tell_of_pushed_lists(plan, log);
  auto result = runs_as_group(plan) ? run_as_worker(plan, options.clear_state, log, stop)
                                    : Run(plan, log, stop).execute(options);
  plan.decode_tally->report();
  if (result || result.error().retry != Retry::kStopped) return result;
  // A scheduler would take a success for a finished slice.
  if (plan.slice) return fail("the shard was stopped before its end", "run it again to go on");
  log.info("pipeline '{}' has stopped", plan.name);
  return {};
}

}  // namespace penstock::engine
