#include "sql/optimize/unread_fields.h"

#include <set>
#include <utility>

#include <arrow/type.h>

#include "base/text/text.h"

namespace penstock::sql {
namespace {

// What is read of a value, beyond whether it is NULL.
struct Reading {
  bool whole = false;
  std::set<std::string> fields;  // In lower case, as a field may be written in any.

  void add(const Reading& other) {
    whole = whole || other.whole;
    fields.insert(other.fields.begin(), other.fields.end());
  }
  bool includes(std::string_view field) const {
    return whole || fields.contains(ascii_lower(field));
  }
};

using Readings = std::vector<Reading>;  // Of each column of a step.

Reading reading_of_arguments(const Expr& expr) {
  if (expr.is_call("IS NULL")) return {};
  if (!expr.is_call(".") || !expr.arguments[1]->is_constant()) return {.whole = true};
  const Vector& name = expr.arguments[1]->value;
  if (!is_text(name.type()) || name.is_null(0)) return {.whole = true};
  return {.fields = {ascii_lower(Reader<std::string_view>(name)[0])}};
}

// Also notes in `input` what the expression reads. Other expressions may share its nodes, so those
// that change are copied.
ExprPtr spared(const ExprPtr& expr, const Reading& reading, Readings& input) {
  if (!expr) return nullptr;
  // Unnested elements are numbered after the input's columns.
  if (expr->kind == Expr::Kind::kColumn && std::cmp_less(expr->column, input.size())) {
    input[expr->column].add(reading);
  }
  const Reading inner = reading_of_arguments(*expr);
  std::vector<ExprPtr> arguments = expr->arguments;
  for (ExprPtr& argument : arguments) argument = spared(argument, inner, input);
  const auto* kernel = expr->kernel.target<SparingKernel>();
  const bool spares = kernel != nullptr && !reading.includes(kernel->field);
  if (!spares && arguments == expr->arguments) return expr;
  Expr copy = *expr;
  copy.arguments = std::move(arguments);
  if (spares) copy.kernel = kernel->without_field;
  return std::make_shared<const Expr>(std::move(copy));
}

}  // namespace

void spare_unread_fields(Plan& plan) {
  const Reading whole{.whole = true};
  std::vector<Readings> readings;
  readings.reserve(plan.steps.size());
  for (const Step& step : plan.steps) {
    readings.emplace_back(step.schema->num_fields(),
                          &step == &plan.steps.back() ? whole : Reading{});
  }
  for (StepId id = plan.steps.size(); id-- > 0;) {
    Step& step = plan.steps[id];
    if (!step.needed) continue;
    const Readings& output = readings[id];
    if (auto* project = std::get_if<Project>(&step.action)) {
      Readings& input = readings[project->input];
      project->filter = spared(project->filter, whole, input);
      for (ExprPtr& list : project->unnested) list = spared(list, whole, input);
      for (std::size_t i = 0; i < output.size(); ++i) {
        if (step.read[i]) project->columns[i] = spared(project->columns[i], output[i], input);
      }
    } else if (const auto* merged = std::get_if<Union>(&step.action)) {
      for (const StepId branch : merged->inputs) {
        for (std::size_t i = 0; i < output.size(); ++i) readings[branch][i].add(output[i]);
      }
    }
  }
}

}  // namespace penstock::sql
