#include "sql/bind/expr_builder.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/extension_type.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "base/wide/wide_int.h"
#include "sql/bind/constant_budget.h"
#include "sql/exec/evaluator.h"
#include "sql/nested/rules.h"
#include "sql/numbers/beside_text.h"
#include "sql/numbers/rules.h"
#include "sql/parse/refusals.h"
#include "sql/parse/size_limits.h"

namespace penstock::sql {
namespace {

bool any_missing(std::span<const ExprPtr> values) { return std::ranges::contains(values, nullptr); }

// On one line, and cut at the edge of a character.
std::string shorten(std::string_view text) {
  constexpr std::size_t kMostBytes = 120;
  std::string result;
  for (const char byte : text) {
    if (result.size() >= kMostBytes && !is_utf8_continuation(byte))
      return mask_addresses(result) + "...";
    const bool blank = byte == ' ' || (byte >= '\t' && byte <= '\r');
    if (!blank || !result.ends_with(' ')) result += blank ? ' ' : byte;
  }
  return mask_addresses(result);
}

bool same_expression(const ExprPtr& left, const ExprPtr& right) {
  return left->kind == right->kind && left->name == right->name &&
         left->type->Equals(*right->type) &&
         (!left->is_constant() || left->value.array()->Equals(*right->value.array())) &&
         std::ranges::equal(left->arguments, right->arguments, same_expression);
}

bool equates_to_constant(const Expr& term) {
  return term.is_call("=") && !term.is_volatile && term.arguments[1]->is_constant() &&
         !nested::is_nested(term.arguments[0]->type);
}

bool reads_text_as_number(const ExprPtr& expr) {
  return expr->is_call(numbers::kNumberKey) ||
         std::ranges::any_of(expr->arguments, reads_text_as_number);
}

// It cannot fail, so it may be evaluated for more rows than its place would give it.
bool is_plain_test(const ExprPtr& expr) {
  constexpr auto kPlain = std::to_array<std::string_view>(
      {"=", "<>", "IN", "NOT", "LIKE", "lower", "starts_with", ".", "evm_log_decode"});
  return (expr->kind != Expr::Kind::kCall || std::ranges::contains(kPlain, expr->name)) &&
         std::ranges::all_of(expr->arguments, is_plain_test);
}

// A literal belongs to neither kind of 256-bit number, so it takes the kind of its neighbours.
ExprPtr as_truncating(const Expr& literal) {
  const auto& array = static_cast<const arrow::ExtensionArray&>(*literal.value.array());
  Expr copy = literal;
  copy.type = wide_type(is_int256(*literal.type), WideDivision::kTruncating);
  copy.value =
      Vector(arrow::ExtensionType::WrapArray(copy.type, array.storage())).first_as_constant();
  return std::make_shared<const Expr>(std::move(copy));
}

}  // namespace

void keep_literals_exact(std::span<ExprPtr> values) {
  if (std::ranges::none_of(values, is_big, &Expr::type)) return;
  const bool truncating = std::ranges::any_of(values, numbers::is_older_wide, &Expr::type);
  for (ExprPtr& value : values) {
    if (!value->exact) continue;
    value = truncating && is_wide(value->exact->type) ? as_truncating(*value->exact) : value->exact;
  }
}

bool ExprBuilder::is_lazy(std::string_view function) const {
  const Function* found = functions_.find(function);
  return found != nullptr && found->is_lazy;
}

std::nullptr_t ExprBuilder::error(Span span, std::string message, std::string hint) {
  diagnostics_.error(span, std::move(message), std::move(hint));
  return nullptr;
}

ExprPtr ExprBuilder::column(const arrow::Schema& schema, int index, Span span) {
  const arrow::Field& field = *schema.field(index);
  return finish({.kind = Expr::Kind::kColumn,
                 .type = field.type(),
                 .name = field.name(),
                 .column = index,
                 .span = span});
}

ExprPtr ExprBuilder::constant(Result<Vector> value, Span span, ExprPtr exact) {
  if (!value) return error(span, value.error().message, value.error().hint);
  return finish({.type = value->type(),
                 .value = value->first_as_constant(),
                 .exact = std::move(exact),
                 .span = span});
}

ExprPtr ExprBuilder::function(std::string_view name, Span span, std::vector<ExprPtr> arguments) {
  if (const Function* found = functions_.find(name); found != nullptr && !found->is_operator()) {
    return call(*found, span, std::move(arguments));
  }
  const Span name_span{span.offset, std::min(span.length, written(span).find('('))};
  if (is_aggregate(name)) {
    diagnostics_.add(aggregate_refusal(name, name_span));
    return nullptr;
  }
  const std::vector<std::string> names = functions_.names();
  const auto match = nearest(name, names);
  return error(name_span, fmt::format("the function '{}' is unknown or not supported", name),
               match ? fmt::format("did you mean '{}'?", *match) : "");
}

ExprPtr ExprBuilder::apply_operator(std::string_view name, Span span,
                                    std::vector<ExprPtr> operands) {
  if (const Function* found = functions_.find(name)) return call(*found, span, std::move(operands));
  if (any_missing(operands)) return nullptr;
  if (name == ".") return error(span, "access to a struct's field is not supported");
  if (name == "[]") return error(span, "access to a list's element is not supported");
  if (name == "ARRAY") return error(span, "array literals are not supported");
  return error(span, fmt::format("the operator {} is not supported", name));
}

ExprPtr ExprBuilder::call(const Function& function, Span span, std::vector<ExprPtr> arguments) {
  if (any_missing(arguments)) return nullptr;
  Call site(*this, function.name, function.signature, span, arguments);
  std::optional<Binding> binding = function.bind(site);
  has_unbound_call_ |= !binding;
  if (!binding) return nullptr;
  if (binding->rewritten) return binding->rewritten;
  const std::size_t taken = binding->leading_arguments.value_or(arguments.size());
  return finish({.kind = Expr::Kind::kCall,
                 .type = std::move(binding->type),
                 .name = function.name,
                 .arguments = std::move(arguments),
                 .kernel = std::move(binding->kernel),
                 .kernel_arguments = taken,
                 .span = span,
                 .is_volatile = function.is_volatile,
                 .is_remote = function.is_remote});
}

ExprPtr ExprBuilder::cast(ExprPtr value, const Type& to, Span span, OnBadValue policy) {
  if (!value || (value->type->Equals(*to) && !value->exact)) return value;
  if (value->exact && (is_big(to) || is_decimal(to))) value = value->exact;
  std::optional<Binding> binding = bind_cast(value->type, to, policy);
  if (!binding) {
    return error(span, fmt::format("converting {} to {} is not supported", type_name(value->type),
                                   type_name(to)));
  }
  binding->type = to;
  return apply(policy == OnBadValue::kFail ? "CAST" : "TRY_CAST", *std::move(binding), span,
               std::move(value));
}

ExprPtr ExprBuilder::apply(std::string_view name, Binding binding, Span span, ExprPtr value) {
  Expr call{.kind = Expr::Kind::kCall,
            .type = std::move(binding.type),
            .name = std::string(name),
            .kernel = std::move(binding.kernel),
            .kernel_arguments = 1,
            .span = span};
  call.arguments.push_back(std::move(value));
  return finish(std::move(call));
}

ExprPtr ExprBuilder::apply_volatile(std::string_view name, Binding binding, Span span,
                                    std::vector<ExprPtr> arguments) {
  if (any_missing(arguments)) return nullptr;
  return finish({.kind = Expr::Kind::kCall,
                 .type = std::move(binding.type),
                 .name = std::string(name),
                 .arguments = std::move(arguments),
                 .kernel = std::move(binding.kernel),
                 .kernel_arguments = 1,
                 .span = span,
                 .is_volatile = true});
}

ExprPtr ExprBuilder::written_at(const ExprPtr& value, Span span) {
  if (!value) return nullptr;
  Expr copy = *value;
  copy.span = span;
  copy.text = shorten(written(span));
  return std::make_shared<const Expr>(std::move(copy));
}

ExprPtr ExprBuilder::convert(const ExprPtr& value, const Type& to) {
  return value ? cast(value, to, value->span, OnBadValue::kFail) : nullptr;
}

ExprPtr ExprBuilder::condition(const ExprPtr& value, std::string_view clause) {
  if (value && !is_boolean(value->type) && !is_untyped_null(value->type)) {
    return error(value->span,
                 fmt::format("{} needs BOOLEAN here, not {}", clause, type_name(value->type)),
                 "compare the value with something");
  }
  return convert(value, arrow::boolean());
}

ExprPtr ExprBuilder::connective(Expr::Kind kind, Span span, std::vector<ExprPtr> terms) {
  for (ExprPtr& term : terms) term = condition(term, kind == Expr::Kind::kOr ? "OR" : "AND");
  if (kind == Expr::Kind::kOr && !any_missing(terms)) terms = merge_equalities(terms);
  if (any_missing(terms)) return nullptr;
  if (terms.size() == 1) return terms[0];
  // In `params[3] > 100 AND name = 'Transfer'`, the name says which rows hold a number there.
  if (kind == Expr::Kind::kAnd && std::ranges::any_of(terms, reads_text_as_number)) {
    std::ranges::stable_partition(terms, is_plain_test);
  }
  return finish(
      {.kind = kind, .type = arrow::boolean(), .arguments = std::move(terms), .span = span});
}

// `x = 1 OR x = 2` becomes `x IN (1, 2)`, so that a long chain costs one lookup a row. Only
// neighbours merge, which keeps the order of evaluation.
std::vector<ExprPtr> ExprBuilder::merge_equalities(std::span<const ExprPtr> terms) {
  const auto mergeable = [](const ExprPtr& left, const ExprPtr& right) {
    return equates_to_constant(*left) && equates_to_constant(*right) &&
           same_expression(left->arguments[0], right->arguments[0]);
  };
  std::vector<ExprPtr> merged;
  for (const auto run : terms | std::views::chunk_by(mergeable)) {
    if (run.size() == 1) {
      merged.push_back(run.front());
      continue;
    }
    std::vector<ExprPtr> operands{run.front()->arguments[0]};
    for (const ExprPtr& term : run) operands.push_back(term->arguments[1]);
    const std::size_t start = run.front()->span.offset;
    merged.push_back(
        apply_operator("IN", {start, run.back()->span.end() - start}, std::move(operands)));
  }
  return merged;
}

bool ExprBuilder::unify(std::span<ExprPtr> values, std::string_view what, TypeRule rule) {
  if (any_missing(values)) return false;
  keep_literals_exact(values);
  Type type = arrow::null();
  for (const ExprPtr& value : values) {
    Type common = rule(type, value->type);
    if (!common) {
      error(value->span,
            fmt::format("{} mixes {} and {}", what, type_name(type), type_name(value->type)),
            "CAST them to one type");
      return false;
    }
    type = std::move(common);
  }
  const Guard guard(*this);
  for (ExprPtr& value : values) value = convert(value, type);
  return !any_missing(values);
}

ExprPtr ExprBuilder::choice(Span span, std::vector<ExprPtr> arms) {
  std::vector<ExprPtr> results;
  for (std::size_t i = 0; i + 1 < arms.size(); i += 2) {
    arms[i] = condition(arms[i], "WHEN");
    results.push_back(arms[i + 1]);
  }
  results.push_back(arms.back());
  if (!unify(results, "CASE", common_type_or_text) || any_missing(arms)) return nullptr;
  for (std::size_t i = 0; i + 1 < results.size(); ++i) arms[(2 * i) + 1] = results[i];
  arms.back() = results.back();
  return finish({.kind = Expr::Kind::kCase,
                 .type = results[0]->type,
                 .arguments = std::move(arms),
                 .span = span});
}

ExprPtr ExprBuilder::coalesce(Span span, std::vector<ExprPtr> candidates) {
  if (!unify(candidates, "coalesce", common_type_or_number)) return nullptr;
  return finish({.kind = Expr::Kind::kCoalesce,
                 .type = candidates[0]->type,
                 .arguments = std::move(candidates),
                 .span = span});
}

ExprPtr ExprBuilder::finish(Expr expr) {
  expr.text = shorten(written(expr.span));
  bool foldable = !expr.is_constant() && expr.kind != Expr::Kind::kColumn && !expr.is_volatile &&
                  !expr.is_remote;
  for (const ExprPtr& argument : expr.arguments) {
    expr.weight += argument->weight;
    expr.is_volatile = expr.is_volatile || argument->is_volatile;
    foldable = foldable && argument->is_constant();
  }
  if (expr.weight > kMaxExpressionNodes) {
    return error(expr.span, "this expression is too large to evaluate",
                 "compute the inner parts in a subquery or an earlier transform");
  }
  return foldable ? fold(std::move(expr)) : std::make_shared<const Expr>(std::move(expr));
}

ExprPtr ExprBuilder::fold(Expr expr) {
  if (budget_.is_spent()) return nullptr;
  const Batch one_row{.positions = {Position{}}};
  EvalContext context;
  Result<Vector> value = Evaluator(one_row, context).evaluate(expr, Selection(1));
  if (!value && guards_ > 0) return std::make_shared<const Expr>(std::move(expr));
  if (!value) return error(expr.span, value.error().message, value.error().hint);
  expr.arguments.clear();  // They count no longer, unless something else holds them.
  ExprPtr folded = budget_.admit({.type = value->type(),
                                  .value = value->first_as_constant(),
                                  .span = expr.span,
                                  .text = std::move(expr.text)});
  if (folded) return folded;
  return error(expr.span,
               fmt::format("with this one, computed constants take over the limit of {} MiB",
                           ConstantBudget::kMaxBytes >> 20U),
               "compute fewer or smaller ones; a long list of keys belongs in a dynamic table");
}

}  // namespace penstock::sql
