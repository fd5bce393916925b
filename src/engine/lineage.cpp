#include "engine/lineage.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <vector>

#include <arrow/type.h>

#include "sql/plan.h"
#include "sql/types.h"

namespace penstock::engine {
namespace {

// A hash still tells its block inside longer text; a number does not: '1' || '23' is '12' || '3'.
enum class Tells : std::uint8_t { kNothing, kByNumber, kByHash };
using Columns = std::vector<Tells>;

Tells tells(const sql::Expr& expr, const Columns& inputs) {
  if (expr.kind == sql::Expr::Kind::kColumn) {
    // The elements of an unnested list follow the input's columns.
    return expr.column < std::ssize(inputs) ? inputs[expr.column] : Tells::kNothing;
  }
  const auto is_called = [&](std::string_view name) { return expr.is_call(name); };
  const auto has_hash = [&](const auto& argument) {
    return tells(*argument, inputs) == Tells::kByHash;
  };
  constexpr std::array kKeepText{"||", "concat", "concat_ws", "lower", "upper", "CAST"};
  const bool keeps_hash = sql::is_text(expr.type) && std::ranges::any_of(kKeepText, is_called) &&
                          std::ranges::any_of(expr.arguments, has_hash);
  return keeps_hash ? Tells::kByHash : Tells::kNothing;
}

Columns through(const sql::Query& query, std::map<std::string, Columns>& nodes) {
  std::vector<Columns> by_step;
  for (const sql::Step& step : query.plan().steps) {
    Columns columns;
    if (const auto* scan = std::get_if<sql::Scan>(&step.action)) {
      columns = nodes[scan->table];
    } else if (const auto* project = std::get_if<sql::Project>(&step.action)) {
      for (const auto& column : project->columns) {
        columns.push_back(tells(*column, by_step[project->input]));
      }
    } else if (const auto* merged = std::get_if<sql::Union>(&step.action)) {
      columns = by_step[merged->inputs.front()];
      for (const sql::StepId input : merged->inputs) {
        for (auto [column, branch] : std::views::zip(columns, by_step[input])) {
          column = std::min(column, branch);
        }
      }
    }
    columns.resize(step.schema->num_fields());
    by_step.push_back(std::move(columns));
  }
  return by_step.back();
}

}  // namespace

std::set<std::string> block_columns_of(const Plan& plan, const std::string& node, Among blocks) {
  std::map<std::string, Columns> nodes;
  std::vector<std::string> names;
  for (const SourceNode& source : plan.sources) {
    const SourceShape& shape = source.source->shape();
    for (const std::string& name : shape.schema->field_names()) {
      const Tells by_number = name == shape.unit_column ? Tells::kByNumber : Tells::kNothing;
      const bool moves =
          blocks == Among::kAllForks && std::ranges::contains(shape.transaction_columns, name);
      const bool is_hash = !moves && std::ranges::contains(shape.hash_columns, name);
      nodes[source.name].push_back(is_hash ? Tells::kByHash : by_number);
    }
    if (source.name == node) names = shape.schema->field_names();
  }
  for (const auto& [name, query] : plan.transforms) {
    nodes[name] = through(query, nodes);
    if (name == node) names = query.schema()->field_names();
  }
  std::set<std::string> found;
  for (const auto& [name, column] : std::views::zip(names, nodes[node])) {
    if (column != Tells::kNothing) found.insert(name);
  }
  return found;
}

}  // namespace penstock::engine
