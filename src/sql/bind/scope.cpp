#include "sql/bind/scope.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::sql {
namespace {

int index_of(const Scope& scope, const std::string& name) {
  const int index = scope.schema->GetFieldIndex(name);
  const auto alias = scope.column_aliases.find(name);
  if (index >= 0 || alias == scope.column_aliases.end()) return index;
  return scope.schema->GetFieldIndex(alias->second);
}

auto has_column(const std::string& name) {
  return [&name](const Scope::Joined& table) {
    return std::ranges::contains(std::views::keys(table.columns), name);
  };
}

std::string hint_for_column(const Scope& scope, std::string_view name) {
  if (scope.selected.contains(name)) {
    return "WHERE cannot use a name from its own select list; repeat the expression, or use a "
           "subquery";
  }
  std::vector<std::string> names = scope.schema->field_names();
  for (const std::string& known : names) {
    if (equals_ignoring_case(known, name)) {
      return fmt::format("did you mean \"{}\"? Only a quoted name keeps its capitals", known);
    }
  }
  if (name.starts_with("0x")) return "text goes in single quotes; double quotes make a name";
  for (const auto& alias : scope.column_aliases | std::views::keys) names.push_back(alias);
  return suggest(name, names);
}

}  // namespace

std::optional<std::string> resolve_table(std::string_view written,
                                         std::span<const std::string> names) {
  if (std::ranges::contains(names, written)) return std::string(written);
  const auto matches = [&](const std::string& name) { return equals_ignoring_case(name, written); };
  if (std::ranges::count_if(names, matches) != 1) return std::nullopt;
  return *std::ranges::find_if(names, matches);
}

bool Scope::is_table(std::string_view qualifier) const {
  // The last part of a dotted name is enough.
  return equals_ignoring_case(qualifier, table) ||
         equals_ignoring_case(qualifier, std::string_view(table).substr(table.rfind('.') + 1));
}

const Scope::Joined* Scope::joined_as(std::string_view qualifier) const {
  const auto found = std::ranges::find_if(
      joined, [&](const Joined& one) { return equals_ignoring_case(one.table, qualifier); });
  return found == joined.end() ? nullptr : &*found;
}

const Scope::Joined* Scope::table_of(std::span<const ast::Name> path) const {
  if (path.size() > 1) return joined_as(path[0].value);
  const auto found = std::ranges::find_if(joined, has_column(path[0].value));
  return found == joined.end() ? nullptr : &*found;
}

ExprPtr Scope::resolve_joined(std::span<const ast::Name> path, Diagnostics& diagnostics) const {
  if (!schema) return nullptr;
  const Joined& owner = *table_of(path);
  const auto& [name, span] = path.back();
  if (path.size() == 1 &&
      (index_of(*this, name) >= 0 || std::ranges::count_if(joined, has_column(name)) > 1)) {
    diagnostics.error(span, fmt::format("several tables here have a column '{}'", name),
                      fmt::format("write its table before it, as in {}.{}", owner.table, name));
    return nullptr;
  }
  for (const auto& [known, value] : owner.columns) {
    if (known == name && path.size() <= 2) return value;
  }
  diagnostics.error(
      span, fmt::format("'{}' has no column '{}'", owner.table, name),
      "declare it in the dynamic table's `columns`; " +
          suggest(name, std::vector(std::from_range, std::views::keys(owner.columns))));
  return nullptr;
}

std::optional<int> Scope::find_column(const ast::Name& name, Diagnostics& diagnostics) const {
  if (const int index = index_of(*this, name.value); index >= 0) return index;
  diagnostics.error(name.span, fmt::format("unknown column '{}'", name.value),
                    hint_for_column(*this, name.value));
  return std::nullopt;
}

std::optional<Scope::Match> Scope::resolve(std::span<const ast::Name> path,
                                           Diagnostics& diagnostics) const {
  if (!schema) return std::nullopt;
  const bool starts_with_column = index_of(*this, path[0].value) >= 0;
  std::size_t at = 0;
  std::string qualifier = path[0].value;
  for (std::size_t next = 1; next < path.size(); ++next) {
    // A table may share its name with a struct column; the table wins if it has such a column.
    if (is_table(qualifier) && (!starts_with_column || index_of(*this, path[next].value) >= 0)) {
      at = next;
    }
    qualifier += '.' + path[next].value;
  }
  if (at == 0 && path.size() > 1 && !starts_with_column) {
    std::vector<std::string> names = schema->field_names();
    if (!table.empty()) names.insert(names.begin(), table);
    diagnostics.error(path[0].span, fmt::format("unknown table or column '{}'", path[0].value),
                      suggest(path[0].value, names));
    return std::nullopt;
  }
  const auto column = find_column(path[at], diagnostics);
  if (!column || broken.contains(schema->field(*column)->name())) return std::nullopt;
  return Match{*column, at + 1};
}

}  // namespace penstock::sql
