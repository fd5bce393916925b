#include "engine/notes.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "engine/lineage.h"

namespace penstock::engine {
namespace {

std::optional<std::int64_t> last_unit_of(const Plan& plan, const SourceNode& source,
                                         const Extent& extent) {
  if (source.range.last_unit || !plan.job) return source.range.last_unit;
  return extent.last_unit;
}

}  // namespace

Notes notes_of(const Plan& plan, const SinkNode& sink, const Extents& extents) {
  Notes notes;
  const auto add = [&](std::string_view name, std::string_view about, std::string value) {
    if (!value.empty()) notes[fmt::format("{}{}", name, about)] = std::move(value);
  };
  add(note::kFile, {}, plan.file);
  add(note::kLineage, {}, sink.lineage);
  for (const auto& [table, place] : sink.lists) add(note::kList, table, place);
  for (const SourceNode& source : plan.sources) {
    if (!sink.upstream.contains(source.name)) continue;
    const Extent& extent = extents.at(source.name);
    if (const auto last = last_unit_of(plan, source, extent)) {
      add(note::kLast, source.name, std::to_string(*last));
    }
    if (!source.source->shape().has_blocks) continue;
    add(note::kStart, source.name,
        extent.starts_now ? "latest" : std::to_string(extent.start.through.unit + 1));
  }
  if (may_get_orphans(plan, sink, extents)) add(note::kNotFinal, {}, "true");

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

std::optional<std::string> find_note(const Notes& notes, std::string_view name,
                                     std::string_view about) {
  const auto found = notes.find(fmt::format("{}{}", name, about));
  return found == notes.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::int64_t> last_unit_in(const Notes& notes, const std::string& source) {
  return parse_int64(find_note(notes, note::kLast, source).value_or(""));
}

bool may_get_orphans(const Plan& plan, const SinkNode& sink, const Extents& extents) {
  return std::ranges::any_of(plan.sources, [&](const SourceNode& source) {
    const SourceShape& shape = source.source->shape();
    if (!sink.upstream.contains(source.name) || !shape.has_blocks || shape.is_always_final)
      return false;
    const auto extent = extents.find(source.name);
    return extent == extents.end() ||
           last_unit_of(plan, source, extent->second).value_or(INT64_MAX) >
               extent->second.final_unit;
  });
}

std::optional<std::string> volatile_call_in_key(const SinkNode& sink) {
  for (const std::string& name : sink.sink->key()) {
    if (const std::string& call = sink.columns.at(name).volatile_call; !call.empty()) return call;
  }
  return std::nullopt;
}

Definitions with_notes(Definitions definitions, const Notes& notes) {
  for (const auto& [name, value] : notes) definitions[fmt::format("({})", name)] = value;
  return definitions;
}

Notes take_notes(Definitions& stored) {
  Notes notes;
  std::erase_if(stored, [&](const auto& entry) {
    const std::string& name = entry.first;
    if (!name.starts_with('(') || !name.ends_with(')')) return false;
    notes[name.substr(1, name.size() - 2)] = entry.second;
    return true;
  });
  return notes;
}

}  // namespace penstock::engine
