#include "sql/trim_plan.h"

#include <algorithm>
#include <memory>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include <arrow/type.h>

#include "sql/size_limits.h"

namespace penstock::sql {
namespace {

std::span<const StepId> inputs_of(const Step& step) {
  if (const auto* project = std::get_if<Project>(&step.action)) return {&project->input, 1};
  if (const auto* merged = std::get_if<Union>(&step.action)) return merged->inputs;
  return {};
}

// Returns how many of the needed steps read each step.
std::vector<int> mark_needed(std::vector<Step>& steps) {
  std::vector<int> readers(steps.size());
  steps.back().needed = true;
  for (const Step& step : steps | std::views::reverse) {
    if (!step.needed) continue;
    for (const StepId input : inputs_of(step)) {
      steps[input].needed = true;
      ++readers[input];
    }
  }
  return readers;
}

std::vector<ExprPtr> terms_of(const ExprPtr& filter) {
  if (!filter) return {};
  return filter->kind == Expr::Kind::kAnd ? filter->arguments : std::vector{filter};
}

ExprPtr conjunction(std::vector<ExprPtr> terms) {
  if (terms.size() < 2) return terms.empty() ? nullptr : terms[0];
  return std::make_shared<const Expr>(
      Expr{.kind = Expr::Kind::kAnd, .type = arrow::boolean(), .arguments = std::move(terms)});
}

// Whether reading the value a second time costs next to nothing and cannot fail.
bool is_plain_read(const Expr& value, int input_columns) {
  if (value.kind == Expr::Kind::kColumn) return value.column < input_columns;
  if (value.is_call(".") || value.is_call("[]")) {
    return value.arguments[1]->is_constant() && is_plain_read(*value.arguments[0], input_columns);
  }
  return value.is_constant();
}

// Moves the first terms of a filter into the subquery that it reads. A term never overtakes
// another, which may be its guard.
class FilterMover {
 public:
  FilterMover(std::vector<Step>& steps, std::vector<int> readers)
      : steps_(steps), readers_(std::move(readers)) {}

  void move_down(Project& outer) {
    const std::vector<Project*> targets = sole_sources(outer.input);
    if (targets.empty() || !outer.filter) return;
    std::vector<ExprPtr> terms = terms_of(outer.filter);
    std::vector<std::vector<ExprPtr>> filters;
    filters.reserve(targets.size());
    for (const Project* target : targets) filters.push_back(terms_of(target->filter));
    auto kept = terms.begin();
    for (; kept != terms.end() && !(*kept)->is_volatile; ++kept) {
      std::vector<ExprPtr> moved;
      moved.reserve(targets.size());
      for (const Project* target : targets) moved.push_back(in_terms_of_input(*kept, *target));
      if (std::ranges::contains(moved, nullptr)) break;
      for (std::size_t i = 0; i < targets.size(); ++i) filters[i].push_back(std::move(moved[i]));
    }
    for (std::size_t i = 0; i < targets.size(); ++i) {
      targets[i]->filter = conjunction(std::move(filters[i]));
    }
    outer.filter = conjunction({kept, terms.end()});
  }

 private:
  // The SELECTs that make a step's rows; none if the step has another reader too.
  std::vector<Project*> sole_sources(StepId id) {
    if (readers_[id] > 1) return {};
    if (auto* project = std::get_if<Project>(&steps_[id].action)) return {project};
    std::vector<Project*> branches;
    for (const StepId branch : inputs_of(steps_[id])) {
      branches.push_back(&std::get<Project>(steps_[branch].action));
    }
    return branches;
  }

  // Null if the expression reads a column that `source` computes.
  ExprPtr in_terms_of_input(const ExprPtr& expr, const Project& source) {
    if (nodes_left_ == 0) return nullptr;
    --nodes_left_;
    if (expr->is_constant()) return expr;
    if (expr->kind == Expr::Kind::kColumn) {
      const ExprPtr& value = source.columns[expr->column];
      return is_plain_read(*value, steps_[source.input].schema->num_fields()) ? value : nullptr;
    }
    Expr copy = *expr;
    for (ExprPtr& argument : copy.arguments) {
      argument = in_terms_of_input(argument, source);
      if (!argument) return nullptr;
    }
    return std::make_shared<const Expr>(std::move(copy));
  }

  std::vector<Step>& steps_;
  std::vector<int> readers_;
  // A large filter would otherwise be copied for every level and branch.
  std::size_t nodes_left_ = kMaxExpressionNodes;
};

void mark_columns(const ExprPtr& expr, std::vector<bool>& read) {
  if (!expr) return;
  // Unnested elements are numbered after the input's columns.
  if (expr->kind == Expr::Kind::kColumn && std::cmp_less(expr->column, read.size())) {
    read[expr->column] = true;
  }
  for (const ExprPtr& argument : expr->arguments) mark_columns(argument, read);
}

void mark_inputs(Project& project, const std::vector<bool>& read, std::vector<bool>& input_read) {
  project.projected_inputs.resize(input_read.size());
  for (std::size_t i = 0; i < read.size(); ++i) {
    if (read[i]) mark_columns(project.columns[i], project.projected_inputs);
  }
  for (std::size_t i = 0; i < input_read.size(); ++i) {
    if (project.projected_inputs[i]) input_read[i] = true;
  }
  mark_columns(project.filter, input_read);
  for (const ExprPtr& list : project.unnested) mark_columns(list, input_read);
}

void drop_unread_columns(std::vector<Step>& steps) {
  for (Step& step : steps) step.read.assign(step.schema->num_fields(), &step == &steps.back());
  for (Step& step : steps | std::views::reverse) {
    if (!step.needed || inputs_of(step).empty()) continue;
    if (auto* project = std::get_if<Project>(&step.action)) {
      mark_inputs(*project, step.read, steps[project->input].read);
    } else {
      for (const StepId branch : inputs_of(step)) steps[branch].read = step.read;
    }
    arrow::FieldVector fields = step.schema->fields();
    for (std::size_t i = 0; i < fields.size(); ++i) {
      if (!step.read[i]) fields[i] = arrow::field(fields[i]->name(), arrow::null());
    }
    step.schema = arrow::schema(std::move(fields));
  }
}

}  // namespace

void trim_plan(Plan& plan) {
  FilterMover mover(plan.steps, mark_needed(plan.steps));
  for (Step& step : plan.steps | std::views::reverse) {
    auto* project = std::get_if<Project>(&step.action);
    if (step.needed && project != nullptr) mover.move_down(*project);
  }
  drop_unread_columns(plan.steps);
}

}  // namespace penstock::sql
