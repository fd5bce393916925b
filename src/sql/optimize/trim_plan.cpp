#include "sql/optimize/trim_plan.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include <arrow/type.h>

#include "sql/analyze/calls.h"
#include "sql/bind/lookup.h"
#include "sql/optimize/defer_casts.h"
#include "sql/optimize/unread_fields.h"
#include "sql/parse/size_limits.h"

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

void mark_columns(const ExprPtr& expr, std::vector<bool>& read) {
  if (!expr) return;
  // Unnested elements are numbered after the input's columns.
  if (expr->kind == Expr::Kind::kColumn && std::cmp_less(expr->column, read.size())) {
    read[expr->column] = true;
  }
  for (const ExprPtr& argument : expr->arguments) mark_columns(argument, read);
}

ExprPtr column_of(const arrow::FieldVector& fields, std::size_t index) {
  return std::make_shared<const Expr>(Expr{.kind = Expr::Kind::kColumn,
                                           .type = fields[index]->type(),
                                           .name = fields[index]->name(),
                                           .column = static_cast<int>(index),
                                           .text = fields[index]->name()});
}

// Moves the first terms of each filter into the subquery that it reads. A term never overtakes
// another, which may be its guard.
class FilterMover {
 public:
  FilterMover(const std::vector<Step>& steps, std::vector<int> readers)
      : steps_(steps.begin(), steps.end()), written_(steps.size()), readers_(std::move(readers)) {}

  std::vector<Step> run() {
    for (StepId id = written_; id-- > 0;) {
      if (!steps_[id].needed || !std::holds_alternative<Project>(steps_[id].action)) continue;
      for (const StepId part : parts_of(id)) move_down(project(part));
    }
    return in_order();
  }

 private:
  Project& project(StepId id) { return std::get<Project>(steps_[id].action); }

  // A step, then those that were split from it, each of which feeds the one before.
  std::vector<StepId> parts_of(StepId id) {
    std::vector<StepId> parts{id};
    while (const auto* part = std::get_if<Project>(&steps_[parts.back()].action)) {
      if (part->input < written_) break;
      parts.push_back(part->input);
    }
    return parts;
  }

  std::vector<Step> in_order() {
    std::vector<Step> ordered;
    std::vector<StepId> places(steps_.size());
    for (StepId id = 0; id < written_; ++id) {
      for (const StepId part : parts_of(id) | std::views::reverse) {
        places[part] = ordered.size();
        auto& action = ordered.emplace_back(steps_[part]).action;
        if (auto* moved = std::get_if<Project>(&action)) moved->input = places[moved->input];
        if (auto* merged = std::get_if<Union>(&action)) {
          for (StepId& input : merged->inputs) input = places[input];
        }
      }
    }
    return ordered;
  }

  void move_down(Project& outer) {
    const std::vector<StepId> targets = sole_sources(outer.input);
    if (targets.empty()) return;
    const std::vector<ExprPtr> terms = terms_of(outer.filter);
    const auto kept = std::ranges::find_if_not(
        terms, [&](const ExprPtr& term) { return move_term(term, targets); });
    outer.filter = conjunction({kept, terms.end()});
  }

  bool move_term(const ExprPtr& term, const std::vector<StepId>& targets) {
    // Further down, a remote call would come before the terms that stay.
    if (term->is_volatile || has_remote_call(*term)) return false;
    std::vector<ExprPtr> moved;
    for (const StepId target : targets) {
      split(target, term);
      moved.push_back(in_terms_of_input(term, project(target)));
      if (!moved.back()) return false;
    }
    for (std::size_t i = 0; i < targets.size(); ++i) {
      ExprPtr& filter = project(targets[i]).filter;
      std::vector<ExprPtr> terms = terms_of(filter);
      terms.push_back(std::move(moved[i]));
      spend(terms.size());
      filter = conjunction(std::move(terms));
    }
    return true;
  }

  // The SELECTs that make a step's rows; none if the step has another reader too.
  std::vector<StepId> sole_sources(StepId id) {
    if (id < written_ && readers_[id] > 1) return {};
    const std::span<const StepId> sources = std::holds_alternative<Project>(steps_[id].action)
                                                ? std::span<const StepId>(&id, 1)
                                                : inputs_of(steps_[id]);
    return {sources.begin(), sources.end()};
  }

  // If the term reads some of a step's computed columns, moves those to a step of their own. The
  // term can then come before the others, and nothing is computed twice.
  void split(StepId id, const ExprPtr& term) {
    Project& late = project(id);
    arrow::FieldVector fields = steps_[late.input].schema->fields();
    if (!late.unnested.empty() || !spend(fields.size() + late.columns.size())) return;
    std::vector<bool> read(late.columns.size());
    mark_columns(term, read);
    std::vector<std::size_t> first;
    bool spares_work = false;
    for (std::size_t i = 0; i < read.size(); ++i) {
      if (is_plain_read(*late.columns[i], static_cast<int>(fields.size()))) continue;
      if (read[i]) first.push_back(i);
      spares_work = spares_work || !read[i];
    }
    if (first.empty() || !spares_work) return;

    Project early{late.input, std::exchange(late.filter, nullptr)};
    for (std::size_t i = 0; i < fields.size(); ++i) early.columns.push_back(column_of(fields, i));
    for (const std::size_t i : first) {
      fields.push_back(steps_[id].schema->field(static_cast<int>(i)));
      early.columns.push_back(std::exchange(late.columns[i], column_of(fields, fields.size() - 1)));
    }
    late.input = steps_.size();
    steps_.push_back(
        {.action = std::move(early), .schema = arrow::schema(std::move(fields)), .needed = true});
  }

  // Null if the expression reads a column that `source` computes.
  ExprPtr in_terms_of_input(const ExprPtr& expr, const Project& source) {
    if (!spend(1)) return nullptr;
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

  // Bounds the copying, since a large filter could be copied for every level and branch.
  bool spend(std::size_t nodes) {
    spent_ += nodes;
    return spent_ <= kMaxExpressionNodes;
  }

  std::deque<Step> steps_;  // Those split off come last; a deque keeps references valid.
  std::size_t written_;
  std::vector<int> readers_;
  std::size_t spent_ = 0;
};

// Whether a term needs no guard before it.
bool is_plain_test(const ExprPtr& expr) {
  static constexpr auto kPlain = std::to_array<std::string_view>(
      {"=", "<>", "<", "<=", ">", ">=", "IN", "NOT", "IS NULL", "IS DISTINCT FROM", "ARRAY",
       "make_array", "array_has", "lower", "starts_with", "split_index", "dynamic_table_check"});
  if (expr->kind == Expr::Kind::kCall && !std::ranges::contains(kPlain, expr->name) &&
      !expr->is_call(kJoinedValue) &&
      !(expr->is_call("LIKE") && expr->arguments[1]->is_constant())) {
    return false;
  }
  return std::ranges::all_of(expr->arguments, is_plain_test);
}

// Plain tests go before the first term with a remote call, and so spare it their rows.
void postpone_remote_calls(ExprPtr& filter) {
  if (!filter || filter->kind != Expr::Kind::kAnd || !has_remote_call(*filter)) return;
  std::vector<ExprPtr> terms = filter->arguments;
  const auto first = std::ranges::find_if(terms, [](auto& term) { return has_remote_call(*term); });
  std::ranges::stable_partition(first, terms.end(), is_plain_test);
  filter = conjunction(std::move(terms));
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
  defer_casts(plan);
  std::vector<int> readers = mark_needed(plan.steps);
  plan.steps = FilterMover(plan.steps, std::move(readers)).run();
  for (Step& step : plan.steps) {
    if (auto* project = std::get_if<Project>(&step.action)) postpone_remote_calls(project->filter);
  }
  drop_unread_columns(plan.steps);
  spare_unread_fields(plan);
}

}  // namespace penstock::sql
