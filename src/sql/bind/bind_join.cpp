#include "sql/bind/bind_join.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/bind/bind_expression.h"
#include "sql/bind/lookup.h"

namespace penstock::sql {
namespace {

using Written = ast::Expr;

void add_terms(const Written& condition, std::vector<const Written*>& terms) {
  if (condition.kind != Written::Kind::kAnd) return terms.push_back(&condition);
  for (const Written& term : condition.operands) add_terms(term, terms);
}

bool reads(const Written& expr, const Scope& scope, const Scope::Joined& table) {
  if (expr.kind == Written::Kind::kName) return scope.table_of(expr.path) == &table;
  return std::ranges::any_of(expr.operands,
                             [&](const auto& one) { return reads(one, scope, table); });
}

// The other side, if the term says what the table's key equals.
const Written* value_for_key(const Written& term, const Scope& scope, const Scope::Joined& table) {
  if (term.kind != Written::Kind::kOperator || term.text != "=") return nullptr;
  for (const std::size_t side : {0, 1}) {
    const Written& key = term.operands[side];
    const Written& value = term.operands[1 - side];
    if (key.kind == Written::Kind::kName && reads(key, scope, table) &&
        key.path.back().value == table.columns.front().first && !reads(value, scope, table)) {
      return &value;
    }
  }
  return nullptr;
}

const Lookup* find_lookup(const ast::From& table, const Catalog& catalog, std::string& name,
                          ExprBuilder& builder) {
  const std::vector names(std::from_range, std::views::keys(catalog.lookups));
  name = table.block ? "" : resolve_table(table.name.value, names).value_or("");
  if (!name.empty()) return catalog.lookups.at(name).get();
  const auto near = nearest(table.name.value, names);
  builder.error(
      table.name.span,
      table.name.value.empty()
          ? "only a dynamic table can be joined, not a subquery"
          : fmt::format("only a dynamic table can be joined, and '{}' is none", table.name.value),
      near ? fmt::format("did you mean '{}'?", *near)
           : "declare one with `columns`, fill it with `sql` if need be, and write JOIN "
             "wallets w ON w.value = t.address");
  return nullptr;
}

}  // namespace

std::vector<ExprPtr> bind_join(const ast::Join& join, const Catalog& catalog, Scope& scope,
                               ExprBuilder& builder) {
  const auto give_up = [&] {
    scope.schema = nullptr;
    return std::vector<ExprPtr>();
  };
  std::string name;
  const Lookup* lookup = find_lookup(join.table, catalog, name, builder);
  if (lookup == nullptr || !scope.schema) return give_up();
  const Located<std::string> alias = join.table.alias.value_or(join.table.name);
  if (scope.is_table(alias.value) || scope.joined_as(alias.value) != nullptr) {
    builder.error(alias.span, fmt::format("two tables are called '{}' here", alias.value),
                  "give this one another name after it");
    return give_up();
  }
  const Lookup::Kernels kernels = lookup->bind();
  Scope::Joined& table = scope.joined.emplace_back(alias.value);
  for (const auto& column : kernels.columns) table.columns.emplace_back(column.first, nullptr);

  std::vector<const Written*> terms;
  add_terms(join.on, terms);
  const auto on_key = std::ranges::find_if(
      terms, [&](const Written* term) { return value_for_key(*term, scope, table) != nullptr; });
  if (on_key == terms.end()) {
    builder.error(join.on.span, "a dynamic table can be joined only on its key",
                  fmt::format("write ON {}.{} = a value of the row, and add other conditions with "
                              "AND. An address matches in any letter case",
                              alias.value, table.columns.front().first));
    return give_up();
  }
  const Span span = (*on_key)->span;
  ExprPtr key = bind_expression(*value_for_key(**on_key, scope, table), scope, builder);
  if (key && !is_text(key->type)) {
    key =
        builder.error(key->span, fmt::format("keys are text, and this is {}", type_name(key->type)),
                      "convert it with CAST(... AS TEXT)");
  }
  if (!key) return give_up();
  terms.erase(on_key);

  const auto text = [&](std::string_view value) {
    return builder.constant(make_constant(arrow::utf8(), value), span);
  };
  const auto read = [&](const Binding& binding, std::string_view column) {
    return builder.apply_volatile(kJoinedValue, binding, span,
                                  {key, text(fmt::format("{}.{}", name, column))});
  };
  for (auto&& [column, kernel] : std::views::zip(table.columns, kernels.columns))
    column.second = read(kernel.second, kernel.first);
  std::vector<ExprPtr> matches{builder.function("dynamic_table_check", span, {text(name), key})};
  if (kernels.has_row) matches.push_back(read({arrow::boolean(), kernels.has_row}, ""));
  const ExprBuilder::Guard guard(builder);
  for (const Written* term : terms)
    matches.push_back(builder.condition(bind_expression(*term, scope, builder), "ON"));
  if (!join.is_left) return matches;

  const ExprPtr is_joined = matches.size() == 1
                                ? matches[0]
                                : builder.connective(Expr::Kind::kAnd, join.on.span, matches);
  for (ExprPtr& value : std::views::values(table.columns)) {
    if (value)
      value = builder.choice(span,
                             {is_joined, value, builder.constant(Vector::null(value->type), span)});
  }
  return {};
}

}  // namespace penstock::sql
