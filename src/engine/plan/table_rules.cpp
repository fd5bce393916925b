#include "engine/plan/table_rules.h"

#include <algorithm>
#include <set>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "sql/parse/ast.h"

namespace penstock::engine {
namespace {

void judge_check(const Graph& graph, const lookup::DynamicTable& table, const CheckUse& use,
                 Diagnostics& diagnostics) {
  const auto& [name, span, negated, filters, is_required, inputs] = use.check;
  const std::set<std::string> filled_from = graph.sources_of(name);
  if (filled_from.empty()) return;
  if (use.node == name || graph.prerequisites_of(name).contains(use.node)) {
    return diagnostics.error(
        span, fmt::format("the keys of dynamic table '{}' would depend on this check of it", name),
        "fill the table from rows that no check of it decides; it ignores keys that it holds");
  }

  std::set<std::string> read;
  for (const std::string& input : inputs) read.merge(graph.sources_of(input));
  if (filled_from.size() > 1 || read != filled_from) {
    return diagnostics.error(
        span,
        fmt::format("dynamic table '{}' is filled from '{}', but checked against rows of '{}'",
                    name, fmt::join(filled_from, "' and '"), fmt::join(read, "' and '")),
        "rows of different sources have no order; fill and check the table from one source, or "
        "fill it in another pipeline");
  }
  if (negated && table.options().visible_from != lookup::VisibleFrom::kNextRow) {
    diagnostics.warning(
        span,
        fmt::format("a row that adds a key to '{}' finds it there, so this rejects even the first "
                    "sighting",
                    name),
        "to pass exactly the first sighting, give the table 'visible_from: next_row'");
  }
}

void judge_sharing(const Graph& graph, const TableUse& first, const TableUse& second,
                   Diagnostics& diagnostics) {
  const std::set<std::string> firsts = graph.sources_of(first.name);
  const std::set<std::string> seconds = graph.sources_of(second.name);
  if (firsts.empty() && seconds.empty()) return;
  const std::string both =
      fmt::format("dynamic tables '{}' and '{}' are one table", first.name, second.name);
  if (std::ranges::find_first_of(firsts, seconds) != firsts.end()) {
    diagnostics.error(second.span, both + ", and both fill it from one source",
                      "keep one node, and join the two queries with UNION ALL");
  } else {
    diagnostics.warning(second.span,
                        both + ", so a key that one adds counts for the other whenever it arrives",
                        "check the node that fills it, or give each a table of its own");
  }
}

}  // namespace

void check_filling(const lookup::DynamicTable& table, const SqlText& filling,
                   Diagnostics& diagnostics) {
  const arrow::FieldVector& given = filling.query->schema()->fields();
  const auto& items = filling.parsed.statement().blocks.back().branches.front().items;
  const auto refuse = [&](std::size_t item, std::string message, std::string hint) {
    diagnostics.error(filling.text.locate(items[std::min(item, items.size() - 1)].span),
                      std::move(message), std::move(hint));
  };
  const lookup::Columns& columns = table.columns();
  if (columns.empty() && given.size() != 1) {
    return refuse(1, fmt::format("the query of {} gives {} columns", table.label(), given.size()),
                  "select only the key, or declare the others in `columns`; to take several keys "
                  "from a row, write unnest([a, b])");
  }
  if (const sql::Type& type = given.front()->type(); !sql::is_text(type)) {
    return refuse(0, fmt::format("keys are text, and this is {}", sql::type_name(type)),
                  "convert it with CAST(... AS TEXT), here and where it is checked");
  }
  std::vector<std::string> missing(std::from_range,
                                   columns | std::views::transform(&lookup::Column::name));
  for (std::size_t i = 1; i < given.size(); ++i) {
    const std::string& name = given[i]->name();
    const auto column = std::ranges::find(columns, name, &lookup::Column::name);
    if (column == columns.end()) {
      return refuse(i, fmt::format("{} has no column '{}'", table.label(), name),
                    "after the key, name each value with AS; " + suggest(name, missing));
    }
    if (!column->takes(given[i]->type())) {
      return refuse(i,
                    fmt::format("the column '{}' is {}, and this is {}", name, column->declared,
                                sql::type_name(given[i]->type())),
                    "convert it with CAST, or declare another type");
    }
    std::erase(missing, name);
  }
  if (missing.empty()) return;
  refuse(items.size(),
         fmt::format("the query of {} does not give '{}'", table.label(), missing.front()),
         fmt::format("select the key first and then each of `columns`, if need be as NULL AS {}",
                     missing.front()));
}

void enforce_table_rules(const Graph& graph, const lookup::Tables& tables,
                         const std::vector<TableUse>& declared, const std::vector<CheckUse>& checks,
                         Diagnostics& diagnostics) {
  for (const CheckUse& use : checks)
    judge_check(graph, *tables.at(use.check.table), use, diagnostics);
  for (auto second = declared.begin(); second != declared.end(); ++second) {
    for (auto first = declared.begin(); first != second; ++first) {
      if (first->place != second->place) continue;
      judge_sharing(graph, *first, *second, diagnostics);
      if (tables.at(first->name)->backfill() != nullptr &&
          tables.at(second->name)->backfill() != nullptr) {
        diagnostics.error(
            second->span,
            fmt::format("dynamic tables '{}' and '{}' are one table, and both have backfill",
                        first->name, second->name),
            "keep one node, and check it in both places");
      }
    }
  }
}

}  // namespace penstock::engine
