#include "engine/start/adoption.h"

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <tuple>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "connector/slice.h"
#include "connector/streams.h"
#include "engine/group/worker.h"

namespace penstock::engine {
namespace {

using Writes = StoredSink::Writes;

// One of a sink's sources, beside the stream of a stored position that it may be.
struct Pair {
  const SourceNode* source;
  std::string stream;
  bool reads_the_same = false;  // The dataset and the filter, but for bounds on the block.
  bool has_same_start = false;
  bool starts_earlier = false;
  bool ends_earlier = false;  // Than the position.
  bool leaves_gap = false;    // It starts beyond the position.
  bool overlaps = false;      // With what the position has read, or is yet to.

  bool has_blocks() const { return source->source->shape().has_blocks; }
  bool is_renamed() const { return stream != source->name; }
  auto likeness() const { return std::tuple(!is_renamed(), reads_the_same, has_same_start); }
};

bool exists(const std::string& file) {
  std::error_code ignored;
  return std::filesystem::exists(file, ignored);
}

SinkState renamed(SinkState state, const Adoption& adoption) {
  rename_streams(state.origin, adoption.streams);
  rename_streams(state.definitions, adoption.streams);
  for (Checkpoint& writer : state.writers) rename_streams(writer, adoption.streams);
  return state;
}

// Two pipelines with the same SQL over their own local lists give different rows.
Result<bool> has_local_lists(const Plan& plan, const SinkNode& sink, std::stop_token stop) {
  for (const TableNode& table : plan.tables) {
    if (!table.is_local || !table.upstream.empty() || !sink.checked.contains(table.name)) continue;
    if (!TRY(table.table->store().describe_if_missing(stop))) return true;
  }
  return false;
}

class Adopter {
 public:
  Adopter(const Plan& plan, const BoundsBySource& all_bounds, bool clear_state, CheckedSink& sink)
      : plan_(plan),
        all_bounds_(all_bounds),
        clear_state_(clear_state),
        sink_(sink),
        node_(*sink.node),
        notes_(notes_of(plan, node_, all_bounds)) {}

  Result<> follow_renamed_sources(const StoredSink& own) {
    std::vector<Pair> pairs;
    for (const Pair& pair : pair_with(own.state)) {
      if (!pair.is_renamed()) continue;
      const bool is_rename = pair.reads_the_same && !pair.starts_earlier;
      if ((is_rename || clear_state_) && pair.has_blocks() && own.shard.empty()) {
        pairs.push_back(pair);
        continue;
      }
      if (clear_state_ || (!is_rename && !pair.overlaps)) continue;
      return fail(
          fmt::format(
              "it has a position in source '{}', which no longer feeds it, and none in '{}'",
              pair.stream, pair.source->name),
          fmt::format("if you renamed the source, name it back to '{}'{}; if it is another, keep "
                      "both for one run, or start over with --clear-state",
                      pair.stream,
                      is_rename ? "" : ", and change its name and its settings in separate runs"));
    }
    if (!pairs.empty()) adopt(own, pairs);
    return {};
  }

  // For a sink without a position. `others` hold its destination's rows, and no sink claims them.
  // `has_run` if another sink has a position under the pipeline's present name.
  Result<> follow_rename(std::span<const StoredSink> others, bool has_run, bool has_own_lists) {
    std::vector<const StoredSink*> renames;
    std::vector<const StoredSink*> doubts;
    for (const StoredSink& other : others) {
      const std::vector<Pair> pairs = pair_with(other.state);
      const bool is_sibling = other.pipeline == plan_.name;
      const auto file = find_note(other.state.notes, note::kFile);
      const bool has_same_file = file == plan_.file && !plan_.name_may_vary &&
                                 std::ranges::all_of(pairs, &Pair::has_blocks);
      const bool may_be_gone = has_same_file || !file || !exists(*file);
      const bool has_same_lists = is_sibling || !has_own_lists || (has_same_file && has_run);
      const bool has_same_rows = gives_same_rows(other, pairs);
      const auto goes_on = [&](const Pair& pair) {
        if (is_sibling) return !pair.starts_earlier;
        // A backfill beside a stream must not end it.
        if (!has_same_file) return pair.has_same_start && !pair.ends_earlier;
        const bool is_next_range =
            !pair.starts_earlier && !pair.leaves_gap && other.shard.empty() && !plan_.slice;
        return pair.has_same_start || is_next_range;
      };
      if (has_same_rows && has_same_lists && std::ranges::all_of(pairs, goes_on)) {
        renames.push_back(&other);
      } else if (std::ranges::any_of(pairs, &Pair::overlaps) &&
                 (is_sibling || (has_same_rows && sink_.doubles_rows()) ||
                  (may_be_gone && !can_start_anew(pairs)))) {
        doubts.push_back(&other);
      }
    }
    // Starting over needs only the journal, which any former sink's will do for.
    const auto& chosen = renames.empty() && clear_state_ ? doubts : renames;
    if (chosen.size() == 1) {
      const std::vector<Pair> pairs = pair_with(chosen.front()->state);
      if (can_adopt(*chosen.front(), pairs)) {
        adopt(*chosen.front(), pairs);
        return {};
      }
    }
    if (clear_state_ || (renames.empty() && doubts.empty())) return {};
    return in_doubt(renames.empty() ? *doubts.front() : *renames.front(), renames.empty());
  }

  // As when two sinks of one table are merged into one, with UNION ALL.
  Result<> check_new_sources(std::span<const StoredSink> others) const {
    if (clear_state_ || !sink_.doubles_rows() || sink_.survey.way_to_empty.empty()) return {};
    for (const StoredSink& other : others) {
      if (other.pipeline != plan_.name) continue;
      for (const Pair& pair : pair_with(other.state)) {
        if (!pair.overlaps || !sink_.state ||
            sink_.state->writers.front().contains(pair.source->name))
          continue;
        return fail(fmt::format("it now also reads {}, which sink '{}' has written to {} already",
                                pair.source->label(), other.sink, sink_.survey.table),
                    way_on_as_new(other));
      }
    }
    return {};
  }

 private:
  // Whether nothing is lost or doubled if the sink reads from its start, beside the other's rows.
  bool can_start_anew(const std::vector<Pair>& pairs) const {
    const auto misses_rows = [&](const Pair& pair) {
      return pair.leaves_gap && all_bounds_.at(pair.source->name).starts_now;
    };
    return sink_.may_undo_for_others(plan_) && !sink_.doubles_rows() &&
           std::ranges::none_of(pairs, misses_rows);
  }

  std::string way_on_as_new(const StoredSink& other) const {
    const Survey& survey = sink_.survey;
    std::string keep = "if this sink's rows are other ones, to be added, " + other.way_to_forget;
    if (survey.way_to_empty.empty()) return keep;
    return fmt::format("to have the table written afresh, {} Only {}", survey.way_to_empty, keep);
  }

  std::optional<Pair> compare(const SourceNode& source, const SinkState& state,
                              const std::string& stream, const Cursor& cursor) const {
    // A source that was taken out in an earlier run has no definition.
    if (!state.origin.contains(stream) || !state.definitions.contains(stream)) return std::nullopt;
    const Cursor& origin = state.origin.at(stream);
    const SourceBounds& bounds = all_bounds_.at(source.name);
    Pair pair{&source, stream, state.definitions.at(stream) == node_.definitions.at(source.name)};
    if (!pair.has_blocks()) {
      pair.has_same_start = pair.overlaps = true;
      return pair.reads_the_same ? std::optional(pair) : std::nullopt;
    }
    if (origin.identity != bounds.start.identity) return std::nullopt;

    if (const auto start = find_note(state.notes, note::kStart, stream)) {
      pair.has_same_start = start == find_note(notes_, note::kStart, source.name) ||
                            (!bounds.starts_now && origin.through == bounds.start.through);
    } else {
      // Only a start at `latest` has a hash.
      pair.has_same_start =
          bounds.starts_now ? !origin.anchor.empty() : origin.through == bounds.start.through;
    }
    pair.starts_earlier = !pair.has_same_start && bounds.start.through < origin.through;
    pair.ends_earlier = source.range.last_unit.value_or(INT64_MAX) < cursor.through.unit;
    pair.leaves_gap = cursor.through < bounds.start.through;
    const std::int64_t end = std::max(cursor.through.unit, end_of_stream(state, stream, cursor));
    pair.overlaps = bounds.start.through.unit < end &&
                    origin.through.unit < last_unit_in(notes_, source.name).value_or(INT64_MAX);
    return pair;
  }

  // Each source and each stream is in one pair at most, the most alike first.
  std::vector<Pair> pair_with(const SinkState& state) const {
    const Checkpoint& stored = state.writers.front();
    std::vector<Pair> all;
    for (const SourceNode& source : plan_.sources) {
      if (!node_.upstream.contains(source.name)) continue;
      for (const auto& [stream, cursor] : stored) {
        // A name that both have keeps its position, so neither pairs with another.
        if (stream != source.name &&
            (stored.contains(source.name) || node_.upstream.contains(stream)))
          continue;
        if (auto pair = compare(source, state, stream, cursor)) all.push_back(*std::move(pair));
      }
    }
    std::ranges::stable_sort(all, std::ranges::greater(), &Pair::likeness);
    std::vector<Pair> pairs;
    for (const Pair& pair : all) {
      if (std::ranges::contains(pairs, pair.source, &Pair::source)) continue;
      if (!std::ranges::contains(pairs, pair.stream, &Pair::stream)) pairs.push_back(pair);
    }
    return pairs;
  }

  bool gives_same_rows(const StoredSink& other, const std::vector<Pair>& pairs) const {
    const auto feeds = [&](const SourceNode& source) {
      return node_.upstream.contains(source.name);
    };
    if (std::ssize(pairs) != std::ranges::count_if(plan_.sources, feeds)) return false;
    if (const auto lineage = find_note(other.state.notes, note::kLineage))
      return lineage == node_.lineage;
    // Definitions do not say where a file is.
    return std::ranges::is_permutation(std::views::values(other.state.definitions),
                                       std::views::values(node_.definitions)) &&
           (other.pipeline == plan_.name || std::ranges::all_of(pairs, &Pair::has_blocks));
  }

  bool can_adopt(const StoredSink& other, const std::vector<Pair>& pairs) const {
    if (!other.shard.empty() || plan_.slice || runs_as_group(plan_)) return false;
    const bool is_sibling = other.pipeline == plan_.name;
    // Without notes, its address and another pipeline's watchlists are not known.
    if (other.writes == Writes::kUnknown ||
        (!is_sibling && other.state.notes.empty() && !node_.checked.empty())) {
      return false;
    }
    // Other sources keep state of their own, under the pipeline's name and theirs.
    return std::ranges::all_of(pairs, [&](const Pair& pair) {
      return pair.has_blocks() || (is_sibling && !pair.is_renamed());
    });
  }

  void adopt(const StoredSink& stored, const std::vector<Pair>& pairs) {
    Adoption& adoption = sink_.adoption.emplace(stored.pipeline, stored.sink);
    std::vector<std::string> names = subjects_of(stored.state.notes, note::kWas);
    // A position without notes is judged with more caution, which a single one would end.
    if (stored.pipeline != plan_.name && !stored.state.notes.empty())
      names.push_back(stored.pipeline);
    for (const std::string& name : names) adoption.notes[std::string(note::kWas) + name] = "true";
    for (const Checkpoint* streams : {&stored.state.writers.front(), &stored.state.origin}) {
      for (const std::string& stream : std::views::keys(*streams)) {
        const auto pair = std::ranges::find(pairs, source_of(stream), &Pair::stream);
        if (pair == pairs.end() || !pair->is_renamed()) continue;
        adoption.streams[stream] = pair->source->name + stream.substr(pair->stream.size());
      }
    }
    if (!clear_state_) sink_.state = renamed(stored.state, adoption);
  }

  std::unexpected<Error> in_doubt(const StoredSink& other, bool has_changed) const {
    const Survey& survey = sink_.survey;
    return fail(
        fmt::format("it has no position, but sink '{}' of pipeline '{}' has written {}{}, and may "
                    "be this one under its old name",
                    other.sink, other.pipeline,
                    has_changed ? "the same source to " : "the same rows to ",
                    survey.table.empty() ? "its destination" : survey.table),
        fmt::format("if it is, go on under the old names{}. Or, {}",
                    has_changed ? ", and change names and anything else in separate runs" : "",
                    way_on_as_new(other)));
  }

  const Plan& plan_;
  const BoundsBySource& all_bounds_;
  bool clear_state_;
  CheckedSink& sink_;
  const SinkNode& node_;
  Notes notes_;
};

// As when two webhooks swap their addresses: each would get the other's backlog and retractions.
Result<> check_has_not_swapped(const StoredSink& own, const CheckedSink& sink, const Plan& plan,
                               std::span<const CheckedSink> sinks) {
  if (own.writes != Writes::kElsewhere) return {};
  for (const StoredSink& other : sink.survey.sinks) {
    if (other.pipeline != own.pipeline || other.writes != Writes::kHere) continue;
    if (!has_begun(other.state.writers.front()) || is_in_file(other, sink, plan, sinks)) continue;
    return fail(fmt::format("its destination is now that of sink '{}', and both have a position",
                            other.sink),
                fmt::format("name it '{}' to go on from that sink's; or {}", other.sink,
                            other.way_to_forget));
  }
  return {};
}

// A source without blocks that was renamed and changed looks like a new one.
Result<> check_a_source_remains(const Plan& plan, const SinkNode& sink,
                                const std::vector<const StoredSink*>& own) {
  const auto feeds = [&](const std::string& stream) { return sink.upstream.contains(stream); };
  const auto is_still_fed = [&](const StoredSink* stored) {
    return std::ranges::any_of(std::views::keys(stored->state.writers.front()), feeds);
  };
  const StoredSink& stored = *own.front();
  const Checkpoint& first = stored.state.writers.front();
  std::string gone = first.begin()->first;
  if (sink.sink->overwriting().adds_up) {
    // It may have other sources that remain.
    const auto has_just_gone = [&](const std::string& stream) {
      return stored.state.definitions.contains(stream) && !feeds(stream);
    };
    const auto found = std::ranges::find_if(first, has_just_gone, &Checkpoint::value_type::first);
    if (found == first.end()) return {};
    gone = found->first;
  } else if (!sink.sink->key().empty() || std::ranges::any_of(own, is_still_fed)) {
    return {};
  }
  const bool is_partition = !stored.shard.empty() && !TRY(Slice::from_name(stored.shard));
  // A topic cannot be read beside another kind of source, so it was not renamed from one.
  if (runs_as_group(plan) && !is_partition) return {};
  for (const SourceNode& source : plan.sources) {
    if (!feeds(source.name) || first.contains(source.name) ||
        (source.source->shape().has_blocks && !is_partition))
      continue;
    return fail(
        fmt::format("it has a position in source '{}', which no longer feeds it, and none in "
                    "'{}', and it has no key to stop rows from being doubled",
                    gone, source.name),
        "if you renamed the source, name it back; if it is another, keep both for one run");
  }
  return {};
}

// A table that was emptied has no position, but its origin and its lists are still worth having.
// Nothing can be doubled there, so a doubt refuses nothing.
void follow_into_emptied_table(Adopter& adopter, CheckedSink& sink, const Plan& plan,
                               std::span<const CheckedSink> sinks, bool has_own_lists) {
  std::vector<StoredSink> others;
  for (StoredSink stored : sink.survey.sinks) {
    if (stored.writes != Writes::kHere || has_begun(stored.state.writers.front())) continue;
    stored.state.writers = {stored.state.origin};
    if (stored.pipeline == plan.name && stored.sink == sink.node->name) {
      others.clear();
      std::ignore = adopter.follow_renamed_sources(stored);
      break;
    }
    if (!is_in_file(stored, sink, plan, sinks)) others.push_back(std::move(stored));
  }
  std::ignore = adopter.follow_rename(others, /*has_run=*/false, has_own_lists);
  if (sink.adoption && sink.state) sink.state->writers = {{}};
}

}  // namespace

Result<> check_name_is_its_own(const Plan& plan, std::span<const CheckedSink> sinks) {
  // `apply` names the pipeline that it replaces.
  if (plan.is_applied || plan.file.empty()) return {};
  std::optional<std::string> other;
  for (const CheckedSink& sink : sinks) {
    for (const StoredSink& stored : sink.survey.sinks) {
      if (stored.pipeline != plan.name) continue;
      const auto file = find_note(stored.state.notes, note::kFile);
      if (stored.writes == Writes::kHere || file == plan.file) return {};
      if (file) other = file;
    }
  }
  if (!other) return {};
  return fail(fmt::format("a pipeline named '{}' was run from {}, and this file shares no "
                          "destination with it",
                          plan.name, *other),
              "give this one another `name`; or, if it replaces the other, run it once with "
              "--clear-state");
}

Result<> plan_adoptions(const Plan& plan, const BoundsBySource& all_bounds, bool clear_state,
                        std::span<CheckedSink> sinks, std::stop_token stop) {
  const bool has_run = std::ranges::any_of(
      sinks, [&](const CheckedSink& sink) { return !sink.own_positions(plan).empty(); });
  for (CheckedSink& sink : sinks) {
    const auto follow = [&]() -> Result<> {
      Adopter adopter(plan, all_bounds, clear_state, sink);
      std::vector<StoredSink> others;
      for (const StoredSink& stored : sink.survey.sinks) {
        if (stored.writes == Writes::kElsewhere || !has_begun(stored.state.writers.front()))
          continue;
        if (!is_in_file(stored, sink, plan, sinks)) others.push_back(stored);
      }
      if (const auto own = sink.own_positions(plan); !own.empty()) {
        if (!clear_state) TRY(check_has_not_swapped(*own.front(), sink, plan, sinks));
        TRY(adopter.follow_renamed_sources(*own.front()));
        if (!clear_state && !sink.adoption) TRY(check_a_source_remains(plan, *sink.node, own));
        return adopter.check_new_sources(others);
      }
      const auto is_own_and_emptied = [&](const StoredSink& stored) {
        return stored.writes == Writes::kHere && stored.pipeline == plan.name &&
               stored.sink == sink.node->name && find_note(stored.state.notes, note::kEmptied);
      };
      const bool has_own_lists = TRY(has_local_lists(plan, *sink.node, stop));
      auto followed = adopter.follow_rename(others, has_run, has_own_lists);
      // A sink that has been there before is in no doubt, though a neighbour refills it first.
      if (!followed && std::ranges::none_of(sink.survey.sinks, is_own_and_emptied)) return followed;
      if (!sink.adoption) follow_into_emptied_table(adopter, sink, plan, sinks, has_own_lists);
      return {};
    };
    TRY(during(follow(), [&] { return sink.node->label(); }));
  }
  return {};
}

bool is_in_file(const StoredSink& stored, const CheckedSink& finder, const Plan& plan,
                std::span<const CheckedSink> sinks) {
  return std::ranges::any_of(sinks, [&](const CheckedSink& sink) {
    const bool has_its_names = (stored.pipeline == plan.name && stored.sink == sink.node->name) ||
                               (sink.adoption && stored.pipeline == sink.adoption->pipeline &&
                                stored.sink == sink.adoption->sink);
    return has_its_names && (stored.writes == Writes::kUnknown || sink.survey.destination.empty() ||
                             sink.survey.destination == finder.survey.destination);
  });
}

std::set<std::string> former_names(const Plan& plan, std::span<const CheckedSink> sinks) {
  std::set<std::string> names;
  const auto add = [&](const Notes& notes) { names.insert_range(subjects_of(notes, note::kWas)); };
  for (const CheckedSink& sink : sinks) {
    if (sink.adoption) {
      names.insert(sink.adoption->pipeline);
      add(sink.adoption->notes);
    }
    for (const StoredSink& stored : sink.survey.sinks) {
      if (stored.pipeline != plan.name || stored.sink != sink.node->name) continue;
      if (stored.writes != Writes::kElsewhere || stored.follows_name) add(stored.state.notes);
    }
  }
  names.erase(plan.name);
  return names;
}

std::string describe(const Adoption& adoption, const Plan& plan, const SinkNode& sink) {
  std::vector<std::string> names;
  if (adoption.sink != sink.name) names.push_back(fmt::format("sink '{}'", adoption.sink));
  for (const std::string& stream : std::views::keys(adoption.streams)) {
    if (stream == source_of(stream)) names.push_back(fmt::format("source '{}'", stream));
  }
  if (adoption.pipeline != plan.name)
    names.push_back(fmt::format("pipeline '{}'", adoption.pipeline));
  return fmt::format("{} adopts the position that its destination has under the old name{} of {}",
                     sink.label(), names.size() > 1 ? "s" : "", fmt::join(names, " and "));
}

}  // namespace penstock::engine
