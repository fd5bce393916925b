#include "sql/optimize/defer_casts.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include <arrow/type.h>

#include "sql/numbers/beside_text.h"

namespace penstock::sql {
namespace {

// Each use gets a copy, and the reader may pass it on again, so only small expressions move.
constexpr std::size_t kMaxMovedNodes = 64;

using Replacements = std::map<int, ExprPtr>;  // By column.

bool may_fail(const Expr& expr) {
  const bool converts = expr.kind == Expr::Kind::kCall && expr.name.starts_with("to_");
  return converts || expr.is_remote || expr.is_call("CAST") || expr.is_call(numbers::kNumberKey) ||
         expr.is_call("/") || expr.is_call("%") ||
         std::ranges::any_of(expr.arguments, [](const ExprPtr& part) { return may_fail(*part); });
}

ExprPtr with_arguments(const Expr& expr, std::vector<ExprPtr> arguments) {
  Expr copy = expr;
  copy.arguments = std::move(arguments);
  copy.weight = 1;
  for (const ExprPtr& argument : copy.arguments) copy.weight += argument->weight;
  return std::make_shared<const Expr>(std::move(copy));
}

// The expression as a reader of the step can evaluate it. Parts that every row needs and that
// cannot fail, such as a decoding, stay in the step as further columns.
ExprPtr for_readers(const ExprPtr& expr, bool guarded, Project& project,
                    arrow::FieldVector& fields) {
  if (expr->is_constant()) return expr;
  if (expr->kind == Expr::Kind::kColumn || (!guarded && !may_fail(*expr))) {
    project.columns.push_back(expr);
    fields.push_back(arrow::field(expr->text, expr->type));
    return std::make_shared<const Expr>(Expr{.kind = Expr::Kind::kColumn,
                                             .type = expr->type,
                                             .name = expr->text,
                                             .column = static_cast<int>(fields.size()) - 1,
                                             .text = expr->text});
  }
  std::vector<ExprPtr> arguments;
  for (const ExprPtr& argument : expr->arguments) {
    const bool is_later_arm = expr->kind != Expr::Kind::kCall && !arguments.empty();
    arguments.push_back(for_readers(argument, guarded || is_later_arm, project, fields));
  }
  return with_arguments(*expr, std::move(arguments));
}

// Trees share nodes, so each is rewritten once.
class Substitution {
 public:
  explicit Substitution(const Replacements& replacements) : replacements_(replacements) {}

  ExprPtr operator()(const ExprPtr& expr) {
    if (!expr || expr->is_constant()) return expr;
    if (expr->kind == Expr::Kind::kColumn) {
      const auto found = replacements_.find(expr->column);
      return found == replacements_.end() ? expr : found->second;
    }
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    std::vector<ExprPtr> arguments = expr->arguments;
    for (ExprPtr& argument : arguments) argument = (*this)(argument);
    if (arguments == expr->arguments) return done_[expr] = expr;
    return done_[expr] = with_arguments(*expr, std::move(arguments));
  }

 private:
  const Replacements& replacements_;
  std::map<ExprPtr, ExprPtr> done_;
};

// None unless all are plain SELECTs: a union or an unnest depends on the number of columns.
std::vector<Project*> readers_of(Plan& plan, StepId id) {
  std::vector<Project*> readers;
  for (Step& step : std::span(plan.steps).subspan(id + 1)) {
    const auto* merged = std::get_if<Union>(&step.action);
    if (merged != nullptr && std::ranges::contains(merged->inputs, id)) return {};
    auto* project = std::get_if<Project>(&step.action);
    if (project == nullptr || project->input != id) continue;
    if (!project->unnested.empty()) return {};
    readers.push_back(project);
  }
  return readers;
}

}  // namespace

void defer_casts(Plan& plan) {
  for (StepId id = 0; id < plan.steps.size(); ++id) {
    Step& step = plan.steps[id];
    auto* project = std::get_if<Project>(&step.action);
    const std::vector<Project*> readers = readers_of(plan, id);
    if (project == nullptr || readers.empty()) continue;

    Replacements replacements;
    arrow::FieldVector fields = step.schema->fields();
    for (int column = 0; column < step.schema->num_fields(); ++column) {
      const ExprPtr value = project->columns[column];
      if (value->is_volatile || value->weight > kMaxMovedNodes || !may_fail(*value)) continue;
      replacements[column] = for_readers(value, false, *project, fields);
    }
    if (replacements.empty()) continue;
    step.schema = arrow::schema(std::move(fields));
    Substitution substitute(replacements);
    for (Project* reader : readers) {
      reader->filter = substitute(reader->filter);
      for (ExprPtr& column : reader->columns) column = substitute(column);
    }
  }
}

}  // namespace penstock::sql
