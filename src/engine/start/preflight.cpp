#include "engine/start/preflight.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "connector/streams.h"
#include "engine/history/opening.h"
#include "engine/letters/replay.h"
#include "engine/plan/column_facts.h"
#include "engine/shards/shard_merge.h"
#include "engine/shards/slicing.h"
#include "engine/start/adoption.h"
#include "engine/start/clearing.h"
#include "engine/start/resume.h"
#include "engine/start/shared_keys.h"

namespace penstock::engine {
namespace {

// Whether the source starts after every block that any sink has written to the table.
bool starts_after_all(const SourceNode& source, const SourceBounds& bounds, const Survey& survey) {
  if (!source.source->shape().has_blocks) return false;
  bool is_known = bounds.starts_now;
  for (const StoredSink& each : survey.sinks) {
    if (each.writes != StoredSink::Writes::kHere) continue;
    for (const auto& [stream, cursor] : std::views::join(each.state.writers)) {
      const auto origin = each.state.origin.find(source_of(stream));
      if (origin != each.state.origin.end() &&
          !check_same_stream(stream, origin->second, bounds.start))
        continue;
      if (bounds.start.through < cursor.through) return false;
      is_known = true;
    }
  }
  return is_known;
}

Result<> check_nothing_doubles(const Plan& plan, const BoundsBySource& all_bounds, bool clear_state,
                               const CheckedSink& sink) {
  const Survey& survey = sink.survey;
  const auto is_new_ground = [&](const SourceNode& source) {
    return !sink.node->upstream.contains(source.name) ||
           starts_after_all(source, all_bounds.at(source.name), survey);
  };
  const auto formula = find_note(notes_of(plan, *sink.node, all_bounds), note::kKey);
  const bool key_has_changed = std::ranges::any_of(sink.own_positions(plan), [&](const auto* own) {
    const auto stored = find_note(own->state.notes, note::kKey);
    return own->state.routing.key == sink.node->sink->key() && stored && stored != formula;
  });
  if ((!clear_state && !survey.has_stray_rows) || survey.way_to_empty.empty() ||
      (!sink.doubles_rows() && !key_has_changed) ||
      std::ranges::all_of(plan.sources, is_new_ground)) {
    return {};
  }
  const auto call = volatile_call_in_key(*sink.node);
  std::string_view key = key_has_changed ? "a key that is now computed otherwise" : "no key";
  const bool only_appends = sink.node->sink->overwriting().only_appends;
  if (only_appends) key = "never replaces one";
  return fail(fmt::format("{} has rows and {}, so {} would write them twice", survey.table,
                          call && !only_appends ? "a key made by " + *call : std::string(key),
                          clear_state ? "starting over" : "a sink without a position"),
              "to empty it first, " + survey.way_to_empty);
}

// After a kill, rows are computed again for the writers that were behind, and must go to the same.
Result<> check_rows_find_their_writers(const Plan& plan, const BoundsBySource& all_bounds,
                                       const CheckedSink& sink) {
  const auto call = volatile_call_in_key(*sink.node);
  const auto formula = find_note(notes_of(plan, *sink.node, all_bounds), note::kKey);
  for (const StoredSink* own : sink.own_positions(plan)) {
    const SinkState& state = own->state;
    const auto stored = find_note(state.notes, note::kKey);
    if (state.routing.key != sink.node->sink->key() || state.routing.key.empty()) continue;
    if (!call && (!stored || stored == formula)) continue;
    for (const auto& [stream, cursor] : std::views::join(state.writers)) {
      const Checkpoint& first = state.writers.front();
      if (is_cleared(stream) || !first.contains(stream)) continue;
      const auto [behind, ahead] = std::minmax(cursor.through.unit, first.at(stream).through.unit);
      if (behind == ahead) continue;
      const std::string start_over =
          sink.survey.way_to_empty.empty() ? "use --clear-state" : sink.survey.way_to_empty;
      return fail(
          fmt::format("its writers stopped at {} and at {} in source '{}', and its key {}, so rows "
                      "between those would be lost or written twice",
                      behind, ahead, stream,
                      call ? "is made by " + *call : "is now computed otherwise"),
          fmt::format("{}to start over, {}",
                      call ? "" : "run it once with the key as it was and `parallelism: 1`; or ",
                      start_over));
    }
  }
  return {};
}

// A stored position outranks the file, so such a job would end at once, as if it had done its work.
Result<> check_range_is_not_passed(const Plan& plan, const CheckedSink& sink) {
  if (!plan.job || plan.slice || plan.is_rebuild || !sink.state) return {};
  for (const SourceNode& source : plan.sources) {
    const auto origin = sink.state->origin.find(source.name);
    const auto last = source.range.last_unit;
    // A webhook that was added later began after the range too, and rightly gets nothing.
    const auto start =
        parse_int64(find_note(sink.state->notes, note::kStart, source.name).value_or(""));
    if (!last || !start || *start <= *last || !sink.state->writers.front().contains(source.name) ||
        origin == sink.state->origin.end() || origin->second.through.unit < *last) {
      continue;
    }
    return fail(
        fmt::format("it began after block {} of {}, and the job ends at {}, so it would get "
                    "no rows",
                    origin->second.through.unit, source.label(), *last),
        "give the job for the earlier blocks another `name`");
  }
  return {};
}

// On a new disk, only the positions in the sinks' own databases tell that the key was there.
Result<> check_state_is_not_left_behind(const Plan& plan, std::span<const CheckedSink> sinks,
                                        std::stop_token stop) {
  const auto had_the_key = [&](const CheckedSink& sink) {
    return std::ranges::any_of(sink.own_positions(plan), [](const StoredSink* own) {
      return find_note(own->state.notes, note::kStateInPostgres).has_value();
    });
  };
  if (plan.has_state_secret || std::ranges::none_of(sinks, had_the_key)) return {};
  bool needs_state = std::ranges::any_of(plan.tables, &TableNode::is_local);
  for (const SinkNode& node : plan.sinks)
    needs_state |= TRY(node.sink->overlapping(stop)).are_local;
  if (!needs_state) return {};
  return fail(fmt::format("pipeline '{}' last ran with `state_secret_name`, and the file has none",
                          plan.name),
              "put the key back; to start over with local state, use --clear-state");
}

// Likewise they tell which database the secret named.
Result<> check_state_id(const Plan& plan, const std::optional<std::string>& id,
                        const SinkState& stored) {
  if (!id || find_note(stored.notes, note::kStateId).value_or(*id) == *id) return {};
  return fail(fmt::format("the database of `state_secret_name` does not have the state that "
                          "pipeline '{}' last ran with",
                          plan.name),
              "point the secret at the database that has it, or copy the schema penstock_state "
              "from there; to start over, use --clear-state");
}

// Whether the position was reached with this table as it is now declared.
bool has_checked(const SinkState& state, const SinkNode& sink, const std::string& table) {
  if (const auto place = find_note(state.notes, note::kList, table))
    return place == sink.lists.at(table);
  const auto is_gone = [&](const std::string& list) { return !sink.lists.contains(list); };
  return state.definitions == sink.definitions ||
         std::ranges::any_of(subjects_of(state.notes, note::kList), is_gone);
}

}  // namespace

std::vector<const StoredSink*> CheckedSink::own_positions(const Plan& plan) const {
  const std::string& pipeline = adoption ? adoption->pipeline : plan.name;
  const std::string& sink = adoption ? adoption->sink : node->name;
  std::vector<const StoredSink*> own;
  for (const StoredSink& each : survey.sinks) {
    if (each.pipeline == pipeline && each.sink == sink && has_begun(each.state.writers.front()) &&
        (each.writes != StoredSink::Writes::kElsewhere || each.follows_name)) {
      own.push_back(&each);
    }
  }
  return own;
}

bool CheckedSink::doubles_rows() const {
  const Overwriting rule = node->sink->overwriting();
  return node->sink->key().empty() || rule.only_appends || rule.adds_up ||
         volatile_call_in_key(*node).has_value();
}

bool CheckedSink::may_undo_for_others(const Plan& plan) const {
  const std::vector<std::string> key = node->sink->key();
  const auto of_one_block = block_columns_of(plan, node->from, Among::kAllForks);
  const auto is_of_one_fork = [&](const std::string& column) {
    return node->columns.at(column).names_fork && of_one_block.contains(column);
  };
  return survey.can_undo_for_others && (key.empty() || std::ranges::any_of(key, is_of_one_fork));
}

Result<CheckedSink> check_sink(const Plan& plan, const SinkNode& node,
                               const BoundsBySource& all_bounds, bool clear_state, const Log& log,
                               std::stop_token stop) {
  if (!may_get_orphans(plan, node, all_bounds)) node.sink->expect_only_final_rows();
  CheckedSink checked{&node, TRY(node.sink->check(clear_state, stop))};
  checked.survey = TRY(node.sink->survey(stop));
  TRY(check_slice(plan, node, all_bounds, stop));
  if (clear_state) {
    if (const auto letters = count_dead_letters(*node.sink, stop).value_or(0); letters > 0)
      log.warn("{} starts over, which drops its dead letters: {}", node.label(), letters);
    checked.shard_clearings = TRY(plan_clearing_of_shards(plan, node, all_bounds, stop));
    return checked;
  }
  checked.merge = TRY(plan_merge(plan, node, checked.state, all_bounds, log, stop));
  if (checked.merge) checked.state = checked.merge->state;
  return checked;
}

Result<> check_sinks_together(const Plan& plan, const BoundsBySource& all_bounds, bool clear_state,
                              std::span<CheckedSink> sinks, std::stop_token stop) {
  if (!clear_state) TRY(check_name_is_its_own(plan, sinks));
  TRY(plan_adoptions(plan, all_bounds, clear_state, sinks, stop));
  if (!clear_state) {
    TRY(check_state_is_not_left_behind(plan, sinks, stop));
    const auto id = TRY(state_id_of(plan, stop));
    for (const CheckedSink& sink : sinks) {
      for (const StoredSink* own : sink.own_positions(plan))
        TRY(check_state_id(plan, id, own->state));
    }
  }
  for (const CheckedSink& sink : sinks) {
    const auto check = [&]() -> Result<> {
      TRY(check_nothing_doubles(plan, all_bounds, clear_state, sink));
      TRY(check_keys_are_not_shared(plan, all_bounds, sink, sinks));
      TRY(check_history(plan, sink, clear_state));
      if (clear_state) return {};
      TRY(check_range_is_not_passed(plan, sink));
      TRY(check_rows_find_their_writers(plan, all_bounds, sink));
      return check_lists_remain(plan, sink, stop);
    };
    TRY(during(check(), [&] { return sink.node->label(); }));
  }
  return {};
}

Result<> check_state_is_its_own(const Plan& plan, std::stop_token stop) {
  const auto id = state_id_of(plan, stop).value_or(std::nullopt);
  if (!id) return {};
  for (const SinkNode& node : plan.sinks) {
    if (const auto stored = node.sink->check(/*clear_state=*/false, stop); stored && *stored)
      TRY(check_state_id(plan, id, **stored));
  }
  return {};
}

Result<> check_lists_remain(const Plan& plan, const CheckedSink& sink, std::stop_token stop) {
  for (const TableNode& table : plan.tables) {
    if (!table.upstream.empty() || !sink.node->checked.contains(table.name)) continue;
    const auto has_used_it = [&](const StoredSink* own) {
      // The local tables of a renamed pipeline are yet to come over.
      return has_checked(own->state, *sink.node, table.name) &&
             (!table.is_local || own->pipeline == plan.name);
    };
    if (std::ranges::none_of(sink.own_positions(plan), has_used_it)) continue;
    const auto absence = TRY(table.table->store().describe_if_missing(stop));
    if (!absence) continue;
    return fail(
        fmt::format("{} was in use and has gone: {}. With an empty one, rows would be passed over "
                    "for good",
                    table.table->label(), *absence),
        fmt::format("put it back, or make it anew with `penstock table add FILE {} KEY`",
                    table.name));
  }
  return {};
}

std::vector<std::optional<SinkState>> states_of(std::span<const CheckedSink> sinks) {
  return {std::from_range, sinks | std::views::transform(&CheckedSink::state)};
}

}  // namespace penstock::engine
