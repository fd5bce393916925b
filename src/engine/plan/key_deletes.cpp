#include "engine/plan/key_deletes.h"

#include <algorithm>
#include <map>
#include <ranges>

#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/plan.h"

namespace penstock::engine {
namespace {

using sql::Expr;

// What has become of the deletes at a node, or at a step of its query.
struct Deletes {
  std::vector<bool> lacks;  // By column: its value may differ from that of the deleted row.
  std::string lost_in;      // A node that may drop them.
};
using Nodes = std::map<std::string, Deletes>;

bool is_lacking(const Expr& expr, const Deletes& input) {
  // The elements of an unnested list follow the input's columns.
  if (expr.kind == Expr::Kind::kColumn) {
    return expr.column < std::ssize(input.lacks) && input.lacks[expr.column];
  }
  return std::ranges::any_of(expr.arguments,
                             [&](const auto& argument) { return is_lacking(*argument, input); });
}

bool is_test_for_delete(const Expr& expr) {
  const auto is_operation = [](const auto& side) {
    return side->kind == Expr::Kind::kColumn && side->name == kOperationColumn;
  };
  const auto is_delete = [](const auto& side) { return side->text == "'d'"; };
  return expr.is_call("=") && std::ranges::any_of(expr.arguments, is_operation) &&
         std::ranges::any_of(expr.arguments, is_delete);
}

// Whether a delete passes the filter if its row did.
bool passes(const Expr& filter, const Deletes& input) {
  if (filter.kind == Expr::Kind::kAnd) {
    return std::ranges::all_of(filter.arguments,
                               [&](const auto& part) { return passes(*part, input); });
  }
  const auto admits_deletes = [](const auto& part) { return is_test_for_delete(*part); };
  return !is_lacking(filter, input) ||
         (filter.kind == Expr::Kind::kOr && std::ranges::any_of(filter.arguments, admits_deletes));
}

Deletes through(const sql::Project& project, const Deletes& input, const std::string& node) {
  const auto lacks = [&](const auto& expr) { return is_lacking(*expr, input); };
  const bool drops = (project.filter && !passes(*project.filter, input)) ||
                     std::ranges::any_of(project.unnested, lacks);
  return {project.columns | std::views::transform(lacks) | std::ranges::to<std::vector>(),
          drops ? node : input.lost_in};
}

Deletes through(const sql::Query& query, Nodes& nodes, const std::string& node) {
  std::vector<Deletes> by_step;
  for (const sql::Step& step : query.plan().steps) {
    Deletes deletes{std::vector<bool>(step.schema->num_fields())};
    if (const auto* scan = std::get_if<sql::Scan>(&step.action)) {
      deletes = nodes[scan->table];
    } else if (const auto* project = std::get_if<sql::Project>(&step.action)) {
      deletes = through(*project, by_step[project->input], node);
    } else if (const auto* merged = std::get_if<sql::Union>(&step.action)) {
      for (const sql::StepId input : merged->inputs) {
        const Deletes& branch = by_step[input];
        for (auto [column, lacks] : std::views::zip(deletes.lacks, branch.lacks)) {
          if (lacks) column = true;
        }
        if (!branch.lost_in.empty()) deletes.lost_in = branch.lost_in;
      }
    }
    by_step.push_back(std::move(deletes));
  }
  return by_step.back();
}

}  // namespace

Result<> check_key_deletes(const Plan& plan, const std::string& node,
                           const std::vector<std::string>& key) {
  Nodes nodes;
  std::vector<std::string> names;
  for (const SourceNode& source : plan.sources) {
    const std::vector<std::string>& left_out = source.source->shape().left_out_of_deletes;
    if (left_out.empty()) continue;
    const std::vector<std::string> columns = source.source->shape().schema->field_names();
    for (const std::string& column : columns) {
      nodes[source.name].lacks.push_back(std::ranges::contains(left_out, column));
    }
    if (source.filter) nodes[source.name] = through(*source.filter, nodes, source.name);
    if (source.name == node) names = columns;
  }
  if (nodes.empty()) return {};
  for (const TransformNode& each : plan.transforms) {
    const auto lacks_any = [&](const std::string& input) {
      return std::ranges::contains(nodes[input].lacks, true);
    };
    if (const sql::Query* query = each.query()) {
      nodes[each.name] = through(*query, nodes, each.name);
    } else if (std::ranges::any_of(each.inputs, lacks_any)) {
      nodes[each.name].lost_in = each.name;
    }
    if (each.name == node) names = each.schema->field_names();
  }

  const Deletes& deletes = nodes[node];
  if (!deletes.lost_in.empty()) {
    return fail(fmt::format("a tombstone holds only its key, so '{}' would drop its delete",
                            deletes.lost_in),
                "write the condition as `_gs_op = 'd' OR (...)`, and unnest no other column");
  }
  for (const auto& [name, lacks] : std::views::zip(names, deletes.lacks)) {
    if (!lacks || !std::ranges::contains(key, name)) continue;
    return fail(fmt::format("a tombstone holds only its key, so it cannot delete by '{}'", name),
                "make the sink's primary_key from that of the source");
  }
  return {};
}

}  // namespace penstock::engine
