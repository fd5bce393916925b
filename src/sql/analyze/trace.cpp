#include "sql/analyze/trace.h"

#include <ranges>
#include <utility>

#include <arrow/type.h>

#include "sql/analyze/implication.h"
#include "sql/plan.h"

namespace penstock::sql {
namespace {

// Each UNION ALL can double the paths. Past this many, they count as one with unknown columns.
constexpr std::size_t kMostPaths = 32;

// One way by which the source's rows reach a step.
struct Path {
  Condition condition;
  std::vector<Meaning> columns;
};

using Paths = std::vector<Path>;

Condition condition_of_any(const Paths& paths) {
  Condition any = Condition::never();
  for (const Path& path : paths) any.add(path.condition);
  return any;
}

Path through(const Project& project, const Path& input, const Tracer::Calls& calls) {
  Path path{input.condition};
  if (project.filter) {
    path.condition =
        both(path.condition, meaning_of(*project.filter, input.columns, calls).if_true);
  }
  for (const ExprPtr& column : project.columns) {
    path.columns.push_back(meaning_of(*column, input.columns, calls));
  }
  return path;
}

using Hits = std::map<std::string, Condition>;  // By table.

void add_hits(const ExprPtr& expr, const Path& input, const Tracer::Calls& calls, Hits& hits) {
  // A conjunction that trim_plan made does not say whether it is volatile.
  if (!expr || (!expr->is_volatile && expr->kind != Expr::Kind::kAnd)) return;
  if (const auto table = calls.table_of(*expr)) {
    hits.try_emplace(*table, Condition::never())
        .first->second.add(meaning_of(*expr, input.columns, calls).if_true);
  }
  for (const ExprPtr& argument : expr->arguments) add_hits(argument, input, calls, hits);
}

}  // namespace

struct Tracer::State {
  std::vector<SearchColumn> columns;
  Calls calls;
  std::map<std::string, Paths> nodes;
  std::map<std::string, Hits> hits;
};

Tracer::Tracer(const std::string& source, const arrow::Schema& schema,
               std::vector<SearchColumn> columns, std::string_view unit_column, Calls calls)
    : state_(std::make_unique<State>(std::move(columns), std::move(calls))) {
  Path path{Condition::always()};
  for (const std::string& name : schema.field_names()) {
    const auto column = std::ranges::find(state_->columns, name, &SearchColumn::name);
    path.columns.push_back({.column = column == state_->columns.end() ? nullptr : &*column,
                            .is_unit = name == unit_column});
  }
  state_->nodes[source] = {std::move(path)};
}

Tracer::~Tracer() = default;

void Tracer::add(const std::string& name, const Query& query) {
  std::vector<Paths> by_step;
  for (const Step& step : query.plan().steps) {
    Paths paths;
    if (const auto* scan = std::get_if<Scan>(&step.action)) {
      paths = state_->nodes[scan->table];
    } else if (const auto* project = std::get_if<Project>(&step.action)) {
      for (const Path& input : by_step[project->input]) {
        paths.push_back(through(*project, input, state_->calls));
        const auto note = [&](const ExprPtr& expr) {
          add_hits(expr, input, state_->calls, state_->hits[name]);
        };
        note(project->filter);
        std::ranges::for_each(project->unnested, note);
        std::ranges::for_each(project->columns, note);
      }
    } else if (const auto* merged = std::get_if<Union>(&step.action)) {
      for (const StepId input : merged->inputs) paths.append_range(by_step[input]);
      if (paths.size() > kMostPaths) paths = {Path{condition_of_any(paths)}};
    } else if (!std::holds_alternative<OneRow>(step.action)) {
      paths = {Path{Condition::always()}};
    }
    by_step.push_back(std::move(paths));
  }
  state_->nodes[name] = std::move(by_step.back());
}

void Tracer::add_unknown(const std::string& name, const std::vector<std::string>& inputs) {
  Paths paths;
  for (const std::string& input : inputs) paths.append_range(state_->nodes[input]);
  if (!paths.empty()) paths = {Path{condition_of_any(paths)}};
  state_->nodes[name] = std::move(paths);
}

Condition Tracer::condition_of(const std::string& name) const {
  // A query that could not be checked offline was never traced.
  const auto found = state_->nodes.find(name);
  return found == state_->nodes.end() ? Condition::always() : condition_of_any(found->second);
}

Condition Tracer::condition_of_hits(const std::string& name, const std::string& table) const {
  const Hits& hits = state_->hits[name];
  return hits.contains(table) ? hits.at(table) : Condition::never();
}

}  // namespace penstock::sql
