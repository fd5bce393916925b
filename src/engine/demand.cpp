#include "engine/demand.h"

#include "base/text.h"
#include "lookup/check_function.h"
#include "sql/trace.h"

namespace penstock::engine {

namespace {

std::unique_ptr<sql::Tracer> trace(const Plan& plan, const SourceNode& source,
                                   sql::Tracer::TableOf table_of) {
  const SourceShape& shape = source.source->shape();
  auto tracer = std::make_unique<sql::Tracer>(source.name, *shape.schema, shape.search_columns,
                                              shape.unit_column, std::move(table_of));
  if (source.filter) tracer->add(source.name, *source.filter);
  for (const auto& [name, query] : plan.transforms) tracer->add(name, query);
  return tracer;
}

}  // namespace

sql::Condition demand_of(const Plan& plan, const SourceNode& source,
                         const std::set<std::string>& nodes) {
  const SourceShape& shape = source.source->shape();
  if (shape.pushdown == Pushdown::kNothing) return sql::Condition::always();
  const auto pushed_table = [&](const sql::Expr& call) -> std::optional<std::string> {
    const lookup::DynamicTable* table = lookup::table_checked_by(call);
    // Under `next_row`, rows that are read again also count keys that the table no longer has.
    if (table == nullptr || shape.pushdown == Pushdown::kStatic ||
        table->options().visible_from == lookup::VisibleFrom::kNextRow) {
      return std::nullopt;
    }
    return table->name();
  };
  const auto tracer = trace(plan, source, pushed_table);
  sql::Condition any = sql::Condition::never();
  for (const std::string& node : nodes) any.add(tracer->condition_of(node));
  return any;
}

std::map<std::string, std::set<std::string>> constants_in_wrong_case(const Plan& plan,
                                                                     const SourceNode& source) {
  const auto tracer = trace(plan, source, [](const sql::Expr& /*call*/) { return std::nullopt; });
  std::map<std::string, std::set<std::string>> found;
  std::set<std::string> seen;
  const auto search = [&](const std::string& node) {
    const sql::Condition condition = tracer->condition_of(node);
    for (const sql::Term& term : condition.terms()) {
      for (const auto& [field, restriction] : term.fields) {
        for (const std::string& value : *restriction.values) {
          if (value != ascii_lower(value) && seen.insert(value).second) found[node].insert(value);
        }
      }
    }
  };
  search(source.name);
  for (const TransformNode& node : plan.transforms) search(node.name);
  return found;
}

}  // namespace penstock::engine
