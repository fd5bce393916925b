#include "engine/start/sink_notes.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "connector/digest.h"
#include "connector/rebuild.h"

namespace penstock::engine {
namespace {

std::optional<std::int64_t> last_unit_of(const Plan& plan, const SourceNode& source,
                                         const SourceBounds& bounds) {
  if (source.range.last_unit || !plan.job) return source.range.last_unit;
  return bounds.last_unit;
}

}  // namespace

Notes notes_of(const Plan& plan, const SinkNode& sink, const BoundsBySource& all_bounds) {
  Notes notes;
  const auto add = [&](std::string_view name, std::string_view about, std::string value) {
    if (!value.empty()) notes[fmt::format("{}{}", name, about)] = std::move(value);
  };
  add(note::kFile, {}, plan.file);
  if (plan.has_state_secret) add(note::kStateInPostgres, {}, "true");
  add(note::kLineage, {}, sink.lineage);
  if (const Rebuildable* table = as_rebuildable(*sink.sink)) {
    add(note::kColumns, {}, table->columns_note());
    add(note::kExtent, {}, sink.extent);
    for (const auto& [name, column] : sink.columns) {
      if (column.is_constant) add(note::kConstant, name, column.formula);
    }
  }
  for (const auto& [table, place] : sink.lists) add(note::kList, table, place);
  for (const SourceNode& source : plan.sources) {
    if (!sink.upstream.contains(source.name)) continue;
    const SourceBounds& bounds = all_bounds.at(source.name);
    if (const auto last = last_unit_of(plan, source, bounds)) {
      add(note::kLast, source.name, std::to_string(*last));
    }
    if (!source.source->shape().has_blocks) continue;
    add(note::kStart, source.name,
        bounds.starts_now ? "latest" : std::to_string(bounds.start.through.unit + 1));
  }
  if (may_get_orphans(plan, sink, all_bounds)) add(note::kNotFinal, {}, "true");

  std::string formulas;
  for (const std::string& name : sink.sink->key()) {
    const ColumnFacts& column = sink.columns.at(name);
    formulas += column.formula + ' ';
    if (column.names_fork) add(note::kKeyOfFork, {}, "true");
    add(note::kValues, name, fmt::to_string(fmt::join(column.values, ",")));
  }
  add(note::kKey, {}, digest(formulas));
  return notes;
}

Result<std::optional<std::string>> state_id_of(const Plan& plan, std::stop_token stop) {
  for (const SinkNode& node : plan.sinks) {
    if (auto id = TRY(node.sink->state_id(stop))) return id;
  }
  return std::nullopt;
}

std::optional<std::int64_t> last_unit_in(const Notes& notes, const std::string& source) {
  return parse_int64(find_note(notes, note::kLast, source).value_or(""));
}

std::int64_t end_of_stream(const SinkState& state, const std::string& stream,
                           const Cursor& cursor) {
  // A position from before there were notes is taken for that of a finished job if it is final.
  if (state.notes.empty() && cursor.is_final()) return cursor.through.unit;
  return last_unit_in(state.notes, stream).value_or(INT64_MAX);
}

bool may_get_orphans(const Plan& plan, const SinkNode& sink, const BoundsBySource& all_bounds) {
  if (sink.emit.is_finalized) return false;
  return std::ranges::any_of(plan.sources, [&](const SourceNode& source) {
    const SourceShape& shape = source.source->shape();
    if (!sink.upstream.contains(source.name) || !shape.has_blocks || shape.is_always_final)
      return false;
    const auto bounds = all_bounds.find(source.name);
    return bounds == all_bounds.end() ||
           last_unit_of(plan, source, bounds->second).value_or(INT64_MAX) >
               bounds->second.final_unit;
  });
}

std::optional<std::string> volatile_call_in_key(const SinkNode& sink) {
  for (const std::string& name : sink.sink->key()) {
    if (const std::string& call = sink.columns.at(name).volatile_call; !call.empty()) return call;
  }
  return std::nullopt;
}

}  // namespace penstock::engine
