#include "engine/plan/pushdown.h"

#include "evm/functions/decoded_events.h"
#include "lookup/check_function.h"
#include "sql/analyze/trace.h"

namespace penstock::engine {

sql::Condition required_rows(const Plan& plan, const SourceNode& source,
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
  sql::Tracer tracer(source.name, *shape.schema, shape.search_columns, shape.unit_column,
                     {.table_of = pushed_table, .events_of = evm::events_decoded_by});
  if (source.filter) tracer.add(source.name, *source.filter);
  for (const TransformNode& node : plan.transforms) {
    if (const sql::Query* query = node.query()) {
      tracer.add(node.name, *query);
    } else {
      tracer.add_unknown(node.name, node.inputs);
    }
  }
  sql::Condition any = sql::Condition::never();
  for (const std::string& node : nodes) any.add(tracer.condition_of(node));
  return any;
}

sql::Condition all_required_rows(const Plan& plan, const SourceNode& source) {
  std::set<std::string> readers;
  for (const SinkNode& sink : plan.sinks) {
    if (sink.upstream.contains(source.name)) readers.insert(sink.from);
  }
  for (const TableNode& table : plan.tables) {
    if (table.upstream.contains(source.name)) readers.insert(table.name);
  }
  return required_rows(plan, source, readers);
}

}  // namespace penstock::engine
