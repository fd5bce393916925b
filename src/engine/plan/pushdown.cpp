#include "engine/plan/pushdown.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "evm/functions/decoded_events.h"
#include "lookup/check_function.h"
#include "sql/analyze/trace.h"

namespace penstock::engine {

namespace {

std::unique_ptr<sql::Tracer> trace(const Plan& plan, const SourceNode& source) {
  const SourceShape& shape = source.source->shape();
  const auto pushed_table = [&shape](const sql::Expr& call) -> std::optional<std::string> {
    const lookup::DynamicTable* table = lookup::table_checked_by(call);
    // Under `next_row`, rows that are read again also count keys that the table no longer has.
    if (table == nullptr || shape.pushdown == Pushdown::kStatic ||
        table->options().visible_from == lookup::VisibleFrom::kNextRow) {
      return std::nullopt;
    }
    return table->name();
  };
  auto tracer = std::make_unique<sql::Tracer>(
      source.name, *shape.schema, shape.search_columns, shape.unit_column,
      sql::Tracer::Calls{.table_of = pushed_table, .events_of = evm::events_decoded_by});
  if (source.filter) tracer->add(source.name, *source.filter);
  for (const TransformNode& node : plan.transforms) {
    if (const sql::Query* query = node.query()) {
      tracer->add(node.name, *query);
    } else {
      tracer->add_unknown(node.name, node.inputs);
    }
  }
  return tracer;
}

}  // namespace

sql::Condition required_rows(const Plan& plan, const SourceNode& source,
                             const std::set<std::string>& nodes) {
  if (source.source->shape().pushdown == Pushdown::kNothing) return sql::Condition::always();
  const auto tracer = trace(plan, source);
  sql::Condition any = sql::Condition::never();
  for (const std::string& node : nodes) any.add(tracer->condition_of(node));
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

sql::Condition with_keys(const sql::Condition& condition,
                         const std::function<const lookup::Listing*(const std::string&)>& keys_of) {
  sql::Condition filled = sql::Condition::never();
  for (sql::Term term : condition.terms()) {
    for (auto& [field, restriction] : term.fields) {
      auto& [values, tables] = restriction;
      for (const std::string& table : std::exchange(tables, {})) {
        const lookup::Listing* keys = keys_of(table);
        if (keys == nullptr) continue;
        if (!values) values.emplace(keys->begin(), keys->end());
        std::erase_if(*values, [&](const std::string& value) { return !keys->contains(value); });
      }
    }
    std::erase_if(term.fields, [](const auto& entry) { return !entry.second.values; });
    filled.add(std::move(term));
  }
  return filled;
}

HistorySearch HistorySearch::of(const Plan& plan, const SourceNode& source,
                                const std::string& table, const std::vector<const SinkNode*>& sinks,
                                bool needs_whole_blocks) {
  std::set<std::string> outputs;
  std::set<std::string> upstream;
  for (const SinkNode* sink : sinks) {
    outputs.insert(sink->from);
    upstream.insert_range(sink->upstream);
  }
  HistorySearch search;
  search.table_ = table;
  search.required_ = required_rows(plan, source, outputs);
  if (needs_whole_blocks || source.source->shape().pushdown != Pushdown::kWithTables) return search;

  const auto tracer = trace(plan, source);
  search.hits_ = sql::Condition::never();
  for (const std::string& node : upstream) search.hits_.add(tracer->condition_of_hits(node, table));
  search.is_narrow_ = std::ranges::all_of(search.hits_.terms(), [&](const sql::Term& term) {
    return sql::Condition(term).tables().contains(table);
  });
  return search;
}

sql::Condition HistorySearch::rows_for(const lookup::SomeKeys& fresh,
                                       const lookup::SomeKeys& all) const {
  const auto filled = [&](const sql::Condition& condition, const lookup::SomeKeys& keys) {
    const auto listing =
        keys.transform([](const auto& some) { return lookup::Listing(some.begin(), some.end()); });
    return with_keys(condition, [&](const std::string& table) {
      return table == table_ && listing ? &*listing : nullptr;
    });
  };
  return both(filled(required_, all), filled(hits_, fresh));
}

}  // namespace penstock::engine
