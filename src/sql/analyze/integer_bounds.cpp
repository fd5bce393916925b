#include "sql/analyze/integer_bounds.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include <arrow/type.h>

#include "sql/plan.h"

namespace penstock::sql {
namespace {

constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kGreatest = std::numeric_limits<std::int64_t>::max();

// Everything, by default.
struct Range {
  std::int64_t min = kLeast;
  std::int64_t max = kGreatest;

  Range intersect(Range other) const {
    return {std::max(min, other.min), std::min(max, other.max)};
  }
  Range cover(Range other) const {
    if (min > max) return other;
    if (other.min > other.max) return *this;
    return {std::min(min, other.min), std::max(max, other.max)};
  }
  IntegerBounds bounds() const {
    return {min == kLeast ? std::nullopt : std::optional(min),
            max == kGreatest ? std::nullopt : std::optional(max)};
  }
};

constexpr Range kNothing{1, 0};

// Looks through casts between integers, which keep the value.
bool is_column(const Expr& expr, int column) {
  if (!is_integer(expr.type)) return false;
  if (expr.is_call("CAST")) return is_column(*expr.arguments[0], column);
  return expr.kind == Expr::Kind::kColumn && expr.column == column;
}

// The values of x for which `x comparison operand` can be true.
Range satisfying(std::string_view comparison, const Expr& operand) {
  if (!operand.is_constant() || operand.type->id() != arrow::Type::INT64) return {};
  if (operand.value.is_null(0)) return kNothing;
  const std::int64_t value = Reader<std::int64_t>(operand.value)[0];
  if (comparison == "=") return {value, value};
  if (comparison == "<=") return {.max = value};
  if (comparison == ">=") return {.min = value};
  if (comparison == "<") return value == kLeast ? kNothing : Range{.max = value - 1};
  return value == kGreatest ? kNothing : Range{.min = value + 1};
}

Range implied(const Expr& filter, int column) {
  const std::vector<ExprPtr>& arguments = filter.arguments;
  if (filter.kind == Expr::Kind::kAnd) {
    Range range;
    for (const ExprPtr& term : arguments) range = range.intersect(implied(*term, column));
    return range;
  }
  if (filter.kind == Expr::Kind::kOr) {
    Range range = kNothing;
    for (const ExprPtr& term : arguments) range = range.cover(implied(*term, column));
    return range;
  }
  if (filter.is_call("IN") && is_column(*arguments[0], column)) {
    Range range = kNothing;
    for (const ExprPtr& item : arguments | std::views::drop(1)) {
      range = range.cover(satisfying("=", *item));
    }
    return range;
  }
  using Mirror = std::pair<std::string_view, std::string_view>;
  for (const auto& [comparison, mirrored] : {Mirror{"=", "="}, Mirror{"<", ">"}, Mirror{"<=", ">="},
                                             Mirror{">", "<"}, Mirror{">=", "<="}}) {
    if (!filter.is_call(comparison)) continue;
    if (is_column(*arguments[0], column)) return satisfying(comparison, *arguments[1]);
    if (is_column(*arguments[1], column)) return satisfying(mirrored, *arguments[0]);
  }
  return {};
}

}  // namespace

IntegerBounds implied_bounds(const Expr& filter, int column) {
  return implied(filter, column).bounds();
}

IntegerBounds Query::integer_bounds(std::string_view column) const {
  const std::vector<Step>& steps = plan_->steps;
  std::vector<const Project*> projections;
  const Step* step = &steps.back();
  while (const auto* projection = std::get_if<Project>(&step->action)) {
    projections.push_back(projection);
    step = &steps[projection->input];
  }
  if (!std::holds_alternative<Scan>(step->action)) return {};

  // Follows the column outwards for as long as it is passed on unchanged.
  Range range;
  int index = step->schema->GetFieldIndex(column);
  for (const Project* projection : projections | std::views::reverse) {
    if (projection->filter) range = range.intersect(implied(*projection->filter, index));
    const auto& columns = projection->columns;
    const auto passed = std::ranges::find_if(
        columns, [&](const ExprPtr& value) { return is_column(*value, index); });
    if (passed == columns.end()) break;
    index = static_cast<int>(passed - columns.begin());
  }
  return range.bounds();
}

}  // namespace penstock::sql
