#include "engine/history/rules.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/plan/column_facts.h"
#include "lookup/backfill/backfill.h"

namespace penstock::engine {
namespace {

using Order = PlaceFacts::Order;
using Places = std::map<std::string, PlaceFacts>;

// The fewest of the columns that tell which of the source's rows a row is from; else none.
std::vector<std::string> identity_among(const std::vector<std::string>& columns,
                                        const Places& places) {
  const auto find = [&](auto has) {
    return std::ranges::find_if(columns, [&](const auto& name) { return has(places.at(name)); });
  };
  const auto both = find([](const auto& one) { return one.tells_block && one.tells_index; });
  if (both != columns.end()) return {*both};
  const auto block = find([](const auto& one) { return one.tells_block; });
  const auto index = find([](const auto& one) { return one.tells_index; });
  if (block == columns.end() || index == columns.end()) return {};
  return {*block, *index};
}

std::unexpected<Error> refuse_order(const HistoryStyle& style, const Overwriting& rule,
                                    const Places& places) {
  const auto is_block = [](const auto& column) { return column.second.order == Order::kBlock; };
  const auto column = std::ranges::find_if(places, is_block);
  const bool has_it = column != places.end();
  return fail(
      fmt::format("its key ({}) can recur, so a row from history could overwrite a newer one",
                  fmt::join(style.key, ", ")),
      rule.way_to_order.empty()
          ? "take `backfill` out of the sink, or put the dataset's `id` in its key"
          : fmt::format("{}give the sink {}, and no other condition",
                        has_it ? "" : "select block_number too, and ",
                        fmt::format(fmt::runtime(rule.way_to_order),
                                    has_it ? column->first : "block_number")));
}

// For a key that several of the source's rows may share.
Result<> settle_order(HistoryStyle& style, const SinkNode& sink, const Overwriting& rule,
                      const Places& places) {
  const auto in_key = [&](auto has) {
    return std::ranges::any_of(style.key, [&](const auto& name) { return has(places.at(name)); });
  };
  style.columns.key_recurs = !in_key([](const auto& one) { return one.tells_block; });
  if (style.columns.key_recurs && in_key([](const auto& one) { return one.follows_keys; })) {
    return fail(
        "its key can recur and depends on a check, so history could take a row from a key "
        "whose earlier rows are gone",
        "take the key from the row's own columns: a UNION ALL can have a branch for each");
  }
  const auto operation = sink.columns.find(std::string(kOperationColumn));
  if (style.columns.key_recurs && operation != sink.columns.end() &&
      operation->second.formula != kOperationColumn) {
    return fail(
        "its key can recur and its SQL sets _gs_op, so history could bring back a row that "
        "a later block deleted",
        "keep such rows, and mark them in a column of your own");
  }

  const bool has_revisions =
      std::ranges::any_of(places | std::views::values, &PlaceFacts::follows_keys);
  const auto is_key = [&](const std::string& name) {
    return name == kOperationColumn || std::ranges::contains(style.key, name);
  };
  // Such a table has nothing to overwrite.
  if (std::ranges::all_of(places | std::views::keys, is_key)) {
    style.needs_whole_blocks = has_revisions;
    return {};
  }

  const bool is_ordered = rule.conditions.size() == 1 && rule.conditions[0].comparison != "=" &&
                          rule.conditions[0].comparison != "<>";
  const Order order = is_ordered ? places.at(rule.conditions[0].column).order : Order::kNone;
  const bool orders_rows =
      order == Order::kRow || (order == Order::kIndex && !style.columns.key_recurs);
  if (orders_rows) {
    style.first_stays = rule.conditions[0].comparison.starts_with('<');
    return {};
  }
  if (order != Order::kBlock && (style.columns.key_recurs || !rule.conditions.empty()))
    return refuse_order(style, rule, places);
  // A key's rows of one block come together if it is the very value that is checked, or tells the
  // source's row.
  style.needs_whole_blocks = !in_key([](const auto& one) {
    return one.tells_index || (one.is_checked && !one.has_other_checks);
  }) || has_revisions;
  return {};
}

bool checks_backfill(const Plan& plan, const std::set<std::string>& checked) {
  return std::ranges::any_of(plan.tables, [&](const TableNode& node) {
    return node.table->backfill() != nullptr && checked.contains(node.name);
  });
}

void judge_table(const Plan& plan, const TableNode& table, Span span, Diagnostics& diagnostics) {
  const std::string label = table.table->label();
  std::set<std::string> chains;
  for (const SourceNode& source : plan.sources) {
    if (!table.history_sources.contains(source.name)) continue;
    const SourceShape& shape = source.source->shape();
    chains.insert(shape.definition.substr(0, shape.definition.find('.')));
    if (shape.has_blocks) continue;
    return diagnostics.error(
        span,
        fmt::format("{} is checked against {}, which cannot be read again by block", label,
                    source.label()),
        "backfill needs a source with `type: dataset`");
  }
  if (chains.size() > 1 && table.table->backfill()->settings().names_blocks) {
    return diagnostics.error(
        span,
        fmt::format("{} is checked on the chains {}, and a block number suits only one", label,
                    fmt::join(chains, " and ")),
        "leave out backfill_from_column and make backfill_from earliest, or leave both out; or "
        "give each chain a pipeline");
  }
  const auto gets_it = [&](const SinkNode& sink) {
    return std::ranges::contains(history_tables(plan, sink), &table);
  };
  if (std::ranges::none_of(plan.sinks, gets_it)) {
    diagnostics.warning(span, fmt::format("no sink gets the history of {}", label),
                        "a webhook or Kafka sink does only with `backfill: true` of its own");
  }
}

// A sink that cannot change a stored row needs a delete, unless the new one replaces it by key.
bool corrects_by_deleting(const Plan& plan, const SinkNode& sink, const HistoryStyle& style) {
  const Overwriting rule = sink.sink->overwriting();
  if (style.reads_rows || rule.adds_up) return false;
  return std::ranges::any_of(place_facts_of(plan, sink.from), [&](const auto& column) {
    return column.second.follows_keys && (style.key.empty() || rule.only_appends ||
                                          std::ranges::contains(style.key, column.first));
  });
}

void judge_sink(const Plan& plan, const SinkNode& sink, const HistoryUses& uses,
                Diagnostics& diagnostics) {
  const auto cannot = [&](std::string_view reason) {
    return fmt::format("history cannot be exact for {}: {}", sink.label(), reason);
  };
  for (const auto& [node, check] : uses.checks) {
    if (!sink.upstream.contains(node) || !check.negated || !check.filters ||
        !checks_backfill(plan, {check.table})) {
      continue;
    }
    return diagnostics.error(
        check.span,
        cannot("this check is negated, so a new key would take away rows that were written"),
        "select the check as a column and filter on that in a view, or take out `backfill`");
  }
  for (const auto& [node, function, span] : uses.volatile_calls) {
    if (!sink.upstream.contains(node)) continue;
    return diagnostics.error(
        span,
        cannot(fmt::format("{}() is volatile, so a row that is computed again differs", function)),
        "use the row's own values, such as id or block_timestamp, or a default in the table");
  }
  for (const TransformNode& node : plan.transforms) {
    if (!sink.upstream.contains(node.name) || node.query() != nullptr) continue;
    return diagnostics.error(
        uses.places.at(sink.name),
        cannot(node.label() + " is not SQL, so nothing tells which stored row an old one replaces"),
        "do that step in SQL, or let this sink check a table without `backfill`");
  }
  for (const TableNode& table : plan.tables) {
    if (!sink.checked.contains(table.name) || !checks_backfill(plan, table.checked)) continue;
    return diagnostics.error(
        uses.places.at(sink.name),
        cannot(fmt::format("it checks {}, whose keys depend on a table with backfill",
                           table.table->label())),
        "fill that table from rows that no such check decides, or in another pipeline");
  }
  const Span span = uses.places.at(sink.name);
  const auto style = history_style(plan, sink);
  if (!style) return diagnostics.error(span, cannot(style.error().message), style.error().hint);
  if (sink.emit.is_finalized && corrects_by_deleting(plan, sink, *style)) {
    return diagnostics.error(
        span,
        cannot("a new key can change rows that it was sent, and `emit: finalized` never takes one "
               "back"),
        sink.sink->overwriting().only_appends
            ? "select no column that depends on a check, or let it check a table without `backfill`"
            : "give it a `primary_key` that depends on no check, or take `backfill` out of the "
              "sink");
  }
  if (!style->needs_whole_blocks) return;
  diagnostics.warning(
      span,
      fmt::format("rows of one block may share a key in {}, so each backfill reads the rows of all "
                  "keys, not only the new ones",
                  sink.label()),
      "order its rows exactly, by a column such as block_number * 100000 + log_index");
}

}  // namespace

std::vector<const TableNode*> history_tables(const Plan& plan, const SinkNode& sink,
                                             const SourceNode* source) {
  std::vector<const TableNode*> tables;
  if (source != nullptr && !sink.upstream.contains(source->name)) return tables;
  for (const TableNode& table : plan.tables) {
    const auto& sources = table.history_sources;
    if (sink.checked.contains(table.name) &&
        (source != nullptr ? sources.contains(source->name) : !sources.empty()) &&
        sink.sink->overwriting().takes_history) {
      tables.push_back(&table);
    }
  }
  return tables;
}

void judge_history_of(const Plan& plan, const std::vector<CheckUse>& checks, SinkNode& sink,
                      SinkInput& input) {
  // If every row needs each of its checks, and always for the same value, a new key's rows are new
  // whatever else has changed.
  bool has_optional_check = checks_volatile_value(plan, sink.upstream);
  for (const auto& [node, check] : checks) {
    if (!sink.upstream.contains(node) || !checks_backfill(plan, {check.table})) continue;
    has_optional_check |= !check.is_required;
    input.gets_corrections |= !check.filters;
  }
  for (const TableNode& node : plan.tables) {
    if (!sink.checked.contains(node.name)) continue;
    const bool has_history = node.table->backfill() != nullptr;
    input.gets_history |= has_history;
    sink.is_always_unsure |=
        (has_history && !node.upstream.empty()) ||
        (has_optional_check && (!has_history || !node.table->columns().empty()));
  }
  input.gets_corrections |= sink.is_always_unsure;
}

Result<HistoryStyle> history_style(const Plan& plan, const SinkNode& sink) {
  const Overwriting rule = sink.sink->overwriting();
  const Places places = place_facts_of(plan, sink.from);
  HistoryStyle style{
      .key = rule.adds_up ? std::vector<std::string>() : sink.sink->key(),
      .first_stays = !rule.replaces || std::ranges::any_of(rule.conditions,
                                                           [](const auto& one) {
                                                             return !one.comparison.ends_with('=');
                                                           }),
      .is_always_unsure = sink.is_always_unsure || (rule.adds_up && rule.reads_rows),
      .reads_rows = rule.reads_rows};
  if (rule.adds_up) {
    // Rows that it keeps, it finds by their position.
    if (!rule.reads_rows) style.lack_of_identity = "its totals do not say which rows are in them";
    return style;
  }
  auto& [changing, identity, variants, key_is_shared, key_recurs] = style.columns;
  key_is_shared = !style.key.empty() && identity_among(style.key, places).empty();
  if (rule.keeps_rows && key_is_shared) TRY(settle_order(style, sink, rule, places));

  identity = identity_among({std::from_range, std::views::keys(places)}, places);
  for (const auto& [name, column] : sink.columns) {
    if (name == kOperationColumn) continue;
    const bool follows_keys = places.at(name).follows_keys;
    if (column.varies && !follows_keys) variants.push_back(name);
    if (follows_keys || column.varies || key_recurs || (key_is_shared && !column.is_constant))
      changing.push_back(name);
    if (follows_keys && rule.keeps_rows && std::ranges::contains(style.key, name))
      style.lack_of_identity = "its key depends on a check";
  }
  if (rule.reads_rows && style.key.empty() && identity.empty())
    style.lack_of_identity = "it has no key, and no column such as the dataset's `id`";
  return style;
}

void enforce_history_rules(Plan& plan, const Graph& graph, const HistoryUses& uses,
                           Diagnostics& diagnostics) {
  // A mistake may have left a sink or a query unmade.
  if (diagnostics.has_errors()) return;
  for (TableNode& table : plan.tables) {
    if (table.table->backfill() == nullptr) continue;
    for (const auto& [node, check] : uses.checks) {
      if (check.table != table.name) continue;
      for (const std::string& input : check.inputs)
        table.history_sources.merge(graph.sources_of(input));
    }
    judge_table(plan, table, uses.places.at(table.name), diagnostics);
  }
  for (const SinkNode& sink : plan.sinks) {
    if (!diagnostics.has_errors() && !history_tables(plan, sink).empty())
      judge_sink(plan, sink, uses, diagnostics);
  }
}

}  // namespace penstock::engine
