#include "engine/rebuild/rebuild.h"

#include <algorithm>
#include <chrono>
#include <ranges>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/duration.h"
#include "base/retry.h"
#include "base/text/text.h"
#include "connector/notes.h"
#include "connector/rebuild.h"
#include "connector/streams.h"
#include "engine/history/rules.h"
#include "engine/rebuild/narrowing.h"
#include "engine/rebuild/round.h"
#include "engine/runner.h"
#include "engine/start/resume.h"

namespace penstock::engine {
namespace {

// How long the live tables' commits may wait for the last round. Each failure doubles it.
constexpr std::chrono::seconds kFirstHold{5};
constexpr std::chrono::seconds kLongestHold{40};
constexpr std::chrono::milliseconds kBetweenHeldRounds{100};
constexpr std::size_t kMostListedKeys = 1'000'000;

Result<> check_sink_can_be_rebuilt(const Plan& plan, const SinkNode& sink) {
  if (as_rebuildable(*sink.sink) == nullptr) {
    return fail(fmt::format("{} cannot be rebuilt: only postgres and postgres_aggregate sinks can",
                            sink.label()),
                "leave it out; it goes on from its position under the new file");
  }
  for (const SourceNode& source : plan.sources) {
    if (!sink.upstream.contains(source.name) || source.source->shape().has_blocks) continue;
    return fail(fmt::format("{} cannot be rebuilt, since {} is not a chain's dataset", sink.label(),
                            source.label()),
                "name only the other sinks; to have its table filled again, TRUNCATE it");
  }
  return {};
}

// Opening a dynamic table would move it, or its record of history, from under the live pipeline.
Result<> check_state_stays(const Plan& plan, const SinkState& live) {
  if (const auto names = subjects_of(live.notes, note::kWas); !names.empty()) {
    return fail(fmt::format("pipeline '{}' has not finished its rename from '{}'", plan.name,
                            names.front()),
                "run it once under its new name, and then rebuild");
  }
  const bool had_secret = find_note(live.notes, note::kStateInPostgres).has_value();
  if (had_secret == plan.has_state_secret ||
      (!had_secret && std::ranges::none_of(plan.tables, &TableNode::is_local))) {
    return {};
  }
  return fail(fmt::format("pipeline '{}' last ran {} `state_secret_name`, unlike this file",
                          plan.name, had_secret ? "with" : "without"),
              "change that key and rebuild in separate steps");
}

// Those that hold the row's block, if the sink has one source and no history from before its start.
std::vector<std::string> columns_bounded_by_start(const Plan& plan, const SinkNode& sink) {
  auto sources = plan.sources | std::views::filter([&](const SourceNode& source) {
                   return sink.upstream.contains(source.name);
                 });
  std::vector<std::string> names;
  if (std::ranges::distance(sources) != 1 || !history_tables(plan, sink).empty() ||
      sink.sink->overwriting().adds_up)
    return names;
  for (const auto& [name, column] : sink.columns) {
    if (column.formula == sources.front().source->shape().unit_column) names.push_back(name);
  }
  return names;
}

// Those of the sink's tables of which nothing records when a key came and went. A list that the old
// file did not check narrows the sink on purpose. With too many keys it gives none, so no row
// passes.
Result<std::optional<std::string>> listed_keys(const Plan& plan, const SinkNode& sink,
                                               const SinkState& live, std::stop_token stop) {
  const bool has_notes = find_note(live.notes, note::kLineage).has_value();
  if (has_notes && subjects_of(live.notes, note::kList).empty()) return std::nullopt;
  std::optional<std::string> lines;
  for (const TableNode& node : plan.tables) {
    if (!sink.checked.contains(node.name) || !node.upstream.empty() ||
        node.table->backfill() != nullptr)
      continue;
    const lookup::SomeKeys keys = TRY(node.table->store().keys_if_at_most(kMostListedKeys, stop));
    if (!keys) return std::string();
    std::string& text = lines ? *lines : lines.emplace();
    for (const std::string& key : *keys) (text += key) += '\n';
  }
  return lines;
}

void list_constants(const SinkNode& sink, const SinkState& live, Rebuild::Start& start) {
  if (sink.sink->overwriting().adds_up) return;
  for (const auto& [name, column] : sink.columns) {
    if (!column.is_constant) continue;
    start.constant_columns.push_back(name);
    if (find_note(live.notes, note::kConstant, name) == column.formula)
      start.same_constants.push_back(name);
  }
}

class Rebuilder {
 public:
  Rebuilder(Plan& plan, const RebuildOptions& options, std::stop_token stop)
      : plan_(plan), options_(options), log_(options.log), stop_(std::move(stop)) {}

  Result<> run() {
    TRY(choose_sinks());
    if (names_.empty()) return {};
    TRY(check_other_sinks());
    const Narrowing chosen(plan_, {names_.begin(), names_.end()});
    TRY(prepare());
    for (Backoff backoff(log_);;) {
      auto is_over = step();
      if (is_over && *is_over) break;
      if (!is_over) TRY(backoff.wait_after(std::move(is_over).error(), stop_));
    }
    log_.info("swapped in the new table{} of '{}'", names_.size() > 1 ? "s" : "",
              fmt::join(names_, "', '"));
    return {};
  }

 private:
  template <class Step>
  std::invoke_result_t<Step&> attempt(const std::string& label, Step step) const {
    return retry(label, log_, stop_, std::move(step));
  }

  SinkNode& sink_named(const std::string& name) const {
    return *std::ranges::find(plan_.sinks, name, &SinkNode::name);
  }

  Result<> choose_sinks() {
    const std::vector<std::string>& named = options_.sinks;
    bool has_swapped = false;
    for (const SinkNode& sink : plan_.sinks) {
      const Rebuildable* table = as_rebuildable(*sink.sink);
      if (table == nullptr || (!named.empty() && !std::ranges::contains(named, sink.name)))
        continue;
      const auto stage = TRY(attempt(sink.label(), [&] { return table->stage(stop_); }));
      if (stage == Rebuildable::Stage::kLive) {
        TRY(check_sink_can_be_rebuilt(plan_, sink));
        names_.push_back(sink.name);
      } else if (stage == Rebuildable::Stage::kSwapped) {
        has_swapped = true;
        log_.info("{} has its new table already", sink.label());
      } else if (!named.empty()) {
        return fail(
            fmt::format("{} has written no table yet, so there is none to rebuild", sink.label()),
            "leave it out; it gets all its rows once the new file runs");
      }
    }
    if (!names_.empty() || has_swapped) return {};
    return fail(fmt::format("pipeline '{}' has written no table that can be rebuilt", plan_.name),
                "start it with `penstock apply` or `penstock run`");
  }

  // After the swap there is no way back, so the new file must be known to start.
  Result<> check_other_sinks() {
    std::set<std::string> others;
    for (const SinkNode& sink : plan_.sinks) {
      if (!std::ranges::contains(names_, sink.name)) others.insert(sink.name);
    }
    if (others.empty()) return {};
    const Narrowing narrowed(plan_, others);
    // The sinks that are rebuilt show that the pipeline's name is this file's.
    plan_.is_applied = true;
    for (Error& failure : check_connections(plan_, stop_).failures) {
      // A run would go on trying, and its other sinks would not wait.
      if (failure.retry != Retry::kBackoff) return std::unexpected(std::move(failure));
      log_.warn("{}", failure.describe());
    }
    return {};
  }

  // The first block of the live table, unless the file names an earlier one. Empty for "now".
  static Result<std::optional<Cursor>> start_in(const std::string& source,
                                                const SourceBounds& bounds, const SinkState& live) {
    std::optional<Cursor> start;
    if (!bounds.starts_now) start = bounds.start;
    const bool is_known = live.origin.contains(source);
    if (is_known) TRY(check_same_stream(source, live.origin.at(source), bounds.start));
    for (const auto& [stream, origin] : live.origin) {
      const bool counts = is_known ? stream == source
                                   : bounds.starts_now && origin.identity == bounds.start.identity;
      if (counts && (!start || origin.through < start->through)) start = origin;
    }
    return start;
  }

  Result<> prepare() {
    std::vector<Rebuildable*> tables;
    tables.reserve(names_.size());
    for (const std::string& name : names_) tables.push_back(as_rebuildable(*sink_named(name).sink));
    rebuild_ = TRY(tables.front()->rebuild(tables));
    const auto live = TRY(attempt({}, [&] { return rebuild_->live_states(stop_); }));

    for (const SinkState& state : live) TRY(check_state_stays(plan_, state));

    std::vector<Checkpoint> starts(names_.size());
    std::vector<Rebuild::Start> described(names_.size());
    Checkpoint earliest;
    for (const SourceNode& source : plan_.sources) {
      const SourceBounds bounds =
          TRY(attempt(source.label(), [&] { return source.source->locate(source.range, stop_); }));
      for (std::size_t i = 0; i < names_.size(); ++i) {
        if (!sink_named(names_[i]).upstream.contains(source.name)) continue;
        const auto start = TRY(start_in(source.name, bounds, live[i]));
        starts[i][source.name] = start.value_or(bounds.start);
        // A lineage leaves out `end_block`, and what a filter says of blocks.
        described[i].text += fmt::format("{} {} {} {} {};", source.name, bounds.start.identity,
                                         start ? std::to_string(start->through.unit) : "latest",
                                         source.range.first_unit.value_or(0),
                                         source.range.last_unit.value_or(INT64_MAX));
        described[i].first_block = starts[i].at(source.name).through.unit + 1;
        if (described[i].first_block > 0)
          described[i].block_columns = columns_bounded_by_start(plan_, sink_named(names_[i]));
        keep_earliest(earliest, starts[i]);
      }
    }
    TRY(attempt({}, [&] { return check_tables_can_serve(plan_, earliest, stop_); }));
    for (std::size_t i = 0; i < names_.size(); ++i) {
      described[i].may_reject = options_.allows_loss;
      if (options_.allows_loss) continue;
      const SinkNode& sink = sink_named(names_[i]);
      described[i].listed_keys =
          TRY(attempt(sink.label(), [&] { return listed_keys(plan_, sink, live[i], stop_); }));
      list_constants(sink, live[i], described[i]);
    }
    TRY(attempt({}, [&] { return rebuild_->prepare(described, stop_); }));

    plan_.name = shadow_pipeline(plan_.name);
    plan_.job = plan_.is_rebuild = true;
    for (std::size_t i = 0; i < names_.size(); ++i) {
      SinkNode& node = sink_named(names_[i]);
      node.sink = rebuild_->shadow(i);
      by_emit_[node.emit].insert(node.name);
      TRY(attempt(node.label(), [&]() -> Result<> {
        SinkState state = *TRY(node.sink->open(std::nullopt, stop_));
        if (has_begun(state.writers.front())) return {};
        state.origin = starts[i];
        std::ranges::fill(state.writers, starts[i]);
        return node.sink->store(state, stop_);
      }));
    }
    return {};
  }

  Result<bool> catch_up(std::span<const SinkState> states, const Log& log, std::stop_token stop) {
    const LiveStates live(std::from_range, std::views::zip(names_, states));
    bool is_level = true;
    // Each has a block of its own at which to end.
    for (const std::set<std::string>& sinks : std::views::values(by_emit_)) {
      const Narrowing narrowed(plan_, sinks);
      is_level &= TRY(run_round(plan_, live, log, stop));
    }
    return is_level;
  }

  Result<bool> catch_up_in_time(std::span<const SinkState> states) {
    std::stop_source ending;
    const std::stop_callback relay(stop_, [&] { ending.request_stop(); });
    const std::jthread timer([&](std::stop_token finished) {
      if (sleep_for(hold_, finished)) ending.request_stop();
    });
    do {
      auto is_level = catch_up(states, options_.warnings, ending.get_token());
      if (is_level ? *is_level : is_level.error().retry == Retry::kNever) return is_level;
    } while (sleep_for(kBetweenHeldRounds, ending.get_token()));
    if (stop_.stop_requested()) return stopped();
    return false;
  }

  // True once the tables are swapped.
  Result<bool> step() {
    const auto began = std::chrono::steady_clock::now();
    const Log& log = was_quick_ ? options_.warnings : log_;
    if (!TRY(catch_up(TRY(rebuild_->live_states(stop_)), log, stop_))) return false;
    was_quick_ = std::chrono::steady_clock::now() - began < kLongestHold / 2;
    if (!was_quick_) return false;
    if (!is_settled_) {
      TRY(rebuild_->settle(stop_));
      is_settled_ = true;
      return false;
    }
    const auto last_round = [&](std::span<const SinkState> states) {
      return catch_up_in_time(states);
    };
    // A failed swap may have happened, and only another can tell.
    if (TRY(attempt("the swap", [&] { return rebuild_->swap(last_round, stop_); }))) return true;
    log_.info("the new tables did not catch up within {} s, so the old ones go on", hold_.count());
    hold_ = std::min(2 * hold_, kLongestHold);
    return false;
  }

  Plan& plan_;
  const RebuildOptions& options_;
  Log log_;
  std::stop_token stop_;
  std::vector<std::string> names_;  // Of the sinks, in the order of `rebuild_`.
  std::map<Emit, std::set<std::string>> by_emit_;
  std::unique_ptr<Rebuild> rebuild_;
  std::chrono::seconds hold_ = kFirstHold;
  bool was_quick_ = false;  // The last round.
  bool is_settled_ = false;
};

}  // namespace

Result<> check_can_rebuild(const Plan& plan, const std::vector<std::string>& sinks) {
  const std::vector names(std::from_range, plan.sinks | std::views::transform(&SinkNode::name));
  for (const std::string& name : sinks) {
    const auto sink = std::ranges::find(plan.sinks, name, &SinkNode::name);
    if (sink == plan.sinks.end()) {
      return fail(fmt::format("pipeline '{}' has no sink '{}'", plan.name, name),
                  suggest(name, names));
    }
    TRY(check_sink_can_be_rebuilt(plan, *sink));
  }
  return {};
}

Result<> rebuild(Plan plan, const RebuildOptions& options, std::stop_token stop) {
  return Rebuilder(plan, options, std::move(stop)).run();
}

Result<std::vector<std::string>> cancel_rebuild(const Plan& plan,
                                                const std::vector<std::string>& sinks,
                                                std::stop_token stop) {
  std::vector<std::string> cancelled;
  for (const SinkNode& sink : plan.sinks) {
    const Rebuildable* table = as_rebuildable(*sink.sink);
    if (table == nullptr || (!sinks.empty() && !std::ranges::contains(sinks, sink.name))) continue;
    if (TRY(during(table->cancel_rebuild(stop), [&] { return sink.label(); })))
      cancelled.push_back(sink.name);
  }
  return cancelled;
}

Result<bool> awaits_its_run(const Plan& plan, std::stop_token stop) {
  for (const SinkNode& sink : plan.sinks) {
    const Rebuildable* table = as_rebuildable(*sink.sink);
    if (table != nullptr && TRY(table->stage(stop)) == Rebuildable::Stage::kSwapped) return true;
  }
  return false;
}

}  // namespace penstock::engine
