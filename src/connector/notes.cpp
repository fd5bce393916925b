#include "connector/notes.h"

#include <ranges>

#include <fmt/format.h>

namespace penstock::inline connector {

std::optional<std::string> find_note(const Notes& notes, std::string_view name,
                                     std::string_view about) {
  const auto found = notes.find(fmt::format("{}{}", name, about));
  return found == notes.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> subjects_of(const Notes& notes, std::string_view name) {
  std::vector<std::string> subjects;
  for (const std::string& each : std::views::keys(notes)) {
    if (each.starts_with(name)) subjects.push_back(each.substr(name.size()));
  }
  return subjects;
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

}  // namespace penstock::inline connector
