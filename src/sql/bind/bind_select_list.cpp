#include "sql/bind/bind_select_list.h"

#include <algorithm>
#include <set>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/bind/bind_unnest.h"
#include "sql/bind/column_names.h"
#include "sql/numbers/beside_text.h"

namespace penstock::sql {
namespace {

OutputColumn pass_on(const Scope& scope, int index, Span span, ExprBuilder& builder) {
  const std::string& name = scope.schema->field(index)->name();
  OutputColumn column{.name = name, .span = span};
  if (!scope.broken.contains(name)) column.value = builder.column(*scope.schema, index, span);
  if (scope.unnamed.contains(name)) column.unnamed = scope.unnamed.at(name);
  return column;
}

bool expand_star(const ast::SelectItem& item, const Scope& scope, ExprBuilder& builder,
                 SelectList& list) {
  if (!scope.schema) return false;
  if (scope.schema->num_fields() == 0) {
    builder.error(item.span, "* needs a FROM");
    return false;
  }
  const Scope::Joined* only = item.qualifier ? scope.joined_as(item.qualifier->value) : nullptr;
  if (item.qualifier && only == nullptr && !scope.is_table(item.qualifier->value)) {
    builder.error(item.qualifier->span, fmt::format("unknown table '{}'", item.qualifier->value),
                  scope.table.empty() ? "" : fmt::format("did you mean '{}'?", scope.table));
    return false;
  }
  std::vector<OutputColumn> joined;
  for (const Scope::Joined& table : scope.joined) {
    if (item.qualifier && &table != only) continue;
    for (const auto& [name, value] : table.columns) joined.push_back({name, value, item.span});
  }
  std::set<int> left_out;
  for (const ast::Name& name : item.except) {
    const auto is_it = [&](const OutputColumn& column) { return column.name == name.value; };
    if (std::erase_if(joined, is_it) > 0 && scope.schema->GetFieldIndex(name.value) < 0) continue;
    if (const auto index = scope.find_column(name, builder.diagnostics())) left_out.insert(*index);
  }
  for (int index = 0; only == nullptr && index < scope.schema->num_fields(); ++index) {
    if (!left_out.contains(index))
      list.columns.push_back(pass_on(scope, index, item.span, builder));
  }
  for (const auto& alias : scope.column_aliases) {
    if (only == nullptr && !left_out.contains(scope.schema->GetFieldIndex(alias.second))) {
      list.column_aliases.insert(alias);
    }
  }
  list.columns.append_range(joined);
  return true;
}

OutputColumn named_column(const ast::SelectItem& item, ExprPtr value, const Scope& scope,
                          const ExprBuilder& builder, const BindOptions& options) {
  const ast::Expr& written = *item.expression;
  OutputColumn column{std::string(builder.written(item.span)), std::move(value), item.span};
  // After a mistake, the likeliest name spares the query's reader a second one.
  const bool is_column = written.kind == ast::Expr::Kind::kName &&
                         (!column.value || column.value->kind == Expr::Kind::kColumn ||
                          scope.table_of(written.path) != nullptr);
  if (item.alias) {
    column.name = item.alias->value;
  } else if (is_column) {
    column.name = written.path.back().value;
  } else if (column.value && !options.allow_missing_from) {
    if (auto name = datafusion_name(written, *column.value, scope)) {
      column.name = std::move(*name);
    } else {
      column.unnamed = item.span;
    }
  }
  return column;
}

// Keeps the first column of each name.
void refuse_repeated_names(SelectList& list, ExprBuilder& builder) {
  std::set<std::string> seen;
  std::erase_if(list.columns, [&](const OutputColumn& column) {
    if (seen.insert(column.name).second) return false;
    builder.error(column.span, fmt::format("the result has two columns named '{}'", column.name),
                  "rename one with AS, or leave one out with * EXCEPT");
    return true;
  });
}

}  // namespace

std::optional<std::size_t> SelectList::find(std::string_view name) const {
  const auto found = std::ranges::find(columns, name, &OutputColumn::name);
  if (found == columns.end()) return std::nullopt;
  return found - columns.begin();
}

std::optional<SelectList> bind_select_list(const ast::Select& select, const Scope& scope,
                                           ExprBuilder& builder, const BindOptions& options) {
  SelectList list;
  UnnestBinder binder(scope, builder);
  bool names_known = true;
  for (const ast::SelectItem& item : select.items) {
    if (item.expression) {
      list.columns.push_back(
          named_column(item, numbers::exact_if_long(builder, binder.bind(*item.expression)), scope,
                       builder, options));
    } else if (!expand_star(item, scope, builder, list)) {
      names_known = false;
    }
  }
  list.unnested = binder.take_lists();
  refuse_repeated_names(list, builder);
  if (!names_known || !scope.schema) return std::nullopt;
  if (list.columns.empty()) {
    builder.error(select.items[0].span, "EXCEPT leaves no columns");
    return std::nullopt;
  }
  if (!options.carry_operation) return list;

  if (const auto selected = list.find(kOperationColumn)) {
    OutputColumn& column = list.columns[*selected];
    if (column.value && !is_text(column.value->type)) {
      column.value = builder.error(
          column.span,
          fmt::format("{} must be TEXT, not {}", column.name, type_name(column.value->type)),
          "its values are 'i', 'u' and 'd'");
    }
  } else if (const int index = scope.schema->GetFieldIndex(kOperationColumn); index >= 0) {
    list.columns.push_back(pass_on(scope, index, select.span, builder));
  }
  return list;
}

}  // namespace penstock::sql
