#include "engine/start/shared_keys.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "connector/streams.h"
#include "engine/start/adoption.h"

namespace penstock::engine {
namespace {

// A sink as far as its keys go.
struct Writer {
  struct Range {
    std::string chain;
    std::int64_t after;
    std::int64_t last;
  };

  Notes notes;
  std::vector<Range> ranges;
  bool may_undo = false;
  bool has_finished = false;
};

// The newest final block of a chain that the plan reads.
std::int64_t final_unit_of(const std::string& chain, const BoundsBySource& all_bounds) {
  for (const SourceBounds& bounds : std::views::values(all_bounds)) {
    if (!chain.empty() && bounds.start.identity == chain) return bounds.final_unit;
  }
  return -1;
}

Writer in_file(const Plan& plan, const BoundsBySource& all_bounds, const CheckedSink& sink) {
  Writer writer{notes_of(plan, *sink.node, all_bounds)};
  writer.may_undo = find_note(writer.notes, note::kNotFinal).has_value();
  for (const auto& [source, bounds] : all_bounds) {
    if (!sink.node->upstream.contains(source)) continue;
    const bool has_origin = sink.state && sink.state->origin.contains(source);
    writer.ranges.push_back(
        {bounds.start.identity,
         (has_origin ? sink.state->origin.at(source) : bounds.start).through.unit,
         last_unit_in(writer.notes, source).value_or(INT64_MAX)});
  }
  return writer;
}

Writer stored(const SinkState& state, const BoundsBySource& all_bounds) {
  Writer writer{.notes = state.notes, .has_finished = true};
  for (const auto& [stream, cursor] : std::views::join(state.writers)) {
    if (!state.definitions.contains(stream) || !state.origin.contains(stream)) continue;
    const Cursor& origin = state.origin.at(stream);
    const std::int64_t last = end_of_stream(state, stream, cursor);
    writer.ranges.push_back({origin.identity, origin.through.unit, last});
    writer.has_finished &= cursor.through.unit >= last;
    const bool is_final = cursor.is_final() && cursor.through.unit >= last;
    writer.may_undo |= !is_final && last > final_unit_of(origin.identity, all_bounds) &&
                       (state.notes.empty() || find_note(state.notes, note::kNotFinal));
  }
  return writer;
}

bool have_other_values(const Writer& one, const Writer& other, const std::string& column) {
  const auto own = find_note(one.notes, note::kValues, column);
  const auto theirs = find_note(other.notes, note::kValues, column);
  if (own && other.notes.empty()) return true;  // That is judged once the other has run again.
  if (!own || !theirs) return false;
  return std::ranges::none_of(split(*own, ','),
                              [&](std::string_view value) { return theirs->contains(value); });
}

bool share_only_final_blocks(const Writer& one, const Writer& other,
                             const BoundsBySource& all_bounds) {
  for (const auto& [own, theirs] : std::views::cartesian_product(one.ranges, other.ranges)) {
    const std::int64_t last = std::min(own.last, theirs.last);
    const bool meet = std::max(own.after, theirs.after) < last;
    if (own.chain != theirs.chain || (meet && last > final_unit_of(own.chain, all_bounds)))
      return false;
  }
  return true;
}

bool read_other_chains(const Writer& one, const Writer& other) {
  return std::ranges::none_of(one.ranges, [&](const Writer::Range& own) {
    return std::ranges::contains(other.ranges, own.chain, &Writer::Range::chain);
  });
}

bool can_share(const Writer& one, const Writer& other, const SinkNode& sink,
               const BoundsBySource& all_bounds) {
  const std::vector<std::string> key = sink.sink->key();
  const auto differs = [&](const auto& column) { return have_other_values(one, other, column); };
  const auto names_block = [&](const auto& column) { return sink.columns.at(column).names_block; };
  const auto names_chain = [&](const auto& column) { return sink.columns.at(column).names_chain; };
  return find_note(one.notes, note::kKeyOfFork) || find_note(other.notes, note::kKeyOfFork) ||
         (!other.may_undo && (!one.may_undo || other.has_finished)) ||
         std::ranges::any_of(key, differs) ||
         (std::ranges::any_of(key, names_chain) && read_other_chains(one, other)) ||
         (std::ranges::any_of(key, names_block) && share_only_final_blocks(one, other, all_bounds));
}

}  // namespace

Result<> check_keys_are_not_shared(const Plan& plan, const BoundsBySource& all_bounds,
                                   const CheckedSink& sink, std::span<const CheckedSink> all) {
  const Survey& survey = sink.survey;
  const std::vector<std::string> key = sink.node->sink->key();
  if (survey.table.empty() || key.empty() || sink.doubles_rows()) return {};
  const Writer own = in_file(plan, all_bounds, sink);
  const auto refuse = [&](const std::string& other, const std::string& way_to_forget) {
    return fail(
        fmt::format("it and {} may write the same key ({}) of {}, and after a reorg each could put "
                    "back the other's orphan",
                    other, fmt::join(key, ", "), survey.table),
        fmt::format("write the table from one sink, with UNION ALL, and truncate it if both have "
                    "written it; or add the dataset's `id`, or a "
                    "constant that tells the sinks apart, to the key{}",
                    way_to_forget.empty() ? "" : ". If the other has ended, " + way_to_forget));
  };

  for (const CheckedSink& other : all) {
    if (&other == &sink || other.survey.destination != survey.destination) continue;
    if (!std::ranges::is_permutation(other.node->sink->key(), key)) continue;
    if (!can_share(own, in_file(plan, all_bounds, other), *sink.node, all_bounds))
      return refuse(other.node->label(), "");
  }
  const bool is_new = sink.own_positions(plan).empty();
  for (const StoredSink& other : survey.sinks) {
    if (other.writes != StoredSink::Writes::kHere || is_in_file(other, sink, plan, all) ||
        !has_begun(other.state.writers.front()) ||
        !std::ranges::is_permutation(other.state.routing.key, key)) {
      continue;
    }
    // One without notes is judged at its own next start.
    if (other.state.notes.empty() && !is_new) continue;
    if (!can_share(own, stored(other.state, all_bounds), *sink.node, all_bounds)) {
      return refuse(fmt::format("sink '{}' of pipeline '{}'", other.sink, other.pipeline),
                    other.way_to_forget);
    }
  }
  return {};
}

}  // namespace penstock::engine
