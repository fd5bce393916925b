#include "sql/bind/bind_expression.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <arrow/type.h>

#include "sql/nested/rules.h"
#include "sql/numbers/beside_text.h"
#include "sql/parse/literals.h"

namespace penstock::sql {
namespace {

class ExpressionBinder {
 public:
  ExpressionBinder(const Scope& scope, ExprBuilder& builder) : scope_(scope), builder_(builder) {}

  ExprPtr bind(const ast::Expr& expr) {
    using Kind = ast::Expr::Kind;
    switch (expr.kind) {
      case Kind::kNull:
      case Kind::kBoolean:
      case Kind::kString:
        return literal(expr);
      case Kind::kNumber:
        return bind_number(expr.text, expr.span, builder_);
      case Kind::kName:
        return name(expr);
      case Kind::kFunction:
        return builder_.function(expr.text, expr.span,
                                 builder_.is_lazy(expr.text) ? arms(expr) : operands(expr));
      case Kind::kOperator:
        return builder_.apply_operator(expr.text, expr.span, operands(expr));
      case Kind::kAnd:
        return builder_.connective(Expr::Kind::kAnd, expr.span, arms(expr));
      case Kind::kOr:
        return builder_.connective(Expr::Kind::kOr, expr.span, arms(expr));
      case Kind::kBetween:
        return between(expr);
      case Kind::kIn:
        return in_list(expr);
      case Kind::kCase:
        return builder_.choice(expr.span, arms(expr));
      case Kind::kSimpleCase:
        return simple_case(expr);
      case Kind::kCast:
        return cast(expr, OnBadValue::kFail);
      case Kind::kTryCast:
        return cast(expr, OnBadValue::kGiveNull);
    }
    std::unreachable();
  }

 private:
  std::vector<ExprPtr> operands(const ast::Expr& expr) {
    std::vector<ExprPtr> bound;
    bound.reserve(expr.operands.size());
    for (const ast::Expr& operand : expr.operands) bound.push_back(bind(operand));
    return bound;
  }

  // Operands of which only the first is sure to be evaluated.
  std::vector<ExprPtr> arms(const ast::Expr& expr) {
    if (expr.operands.empty()) return {};
    std::vector<ExprPtr> bound{bind(expr.operands[0])};
    const ExprBuilder::Guard guard(builder_);
    for (const ast::Expr& arm : expr.operands | std::views::drop(1)) bound.push_back(bind(arm));
    return bound;
  }

  ExprPtr text(std::string_view value, Span span) {
    return builder_.constant(make_constant(arrow::utf8(), value), span);
  }

  ExprPtr literal(const ast::Expr& expr) {
    if (expr.kind == ast::Expr::Kind::kString) return text(expr.text, expr.span);
    return builder_.constant(expr.kind == ast::Expr::Kind::kNull
                                 ? Vector::null(arrow::null())
                                 : make_constant(arrow::boolean(), expr.text == "true"),
                             expr.span);
  }

  ExprPtr name(const ast::Expr& expr) {
    if (scope_.table_of(expr.path) != nullptr) {
      return builder_.written_at(scope_.resolve_joined(expr.path, builder_.diagnostics()),
                                 expr.span);
    }
    const auto match = scope_.resolve(expr.path, builder_.diagnostics());
    if (!match) return nullptr;
    const auto through = [&](const ast::Name& part) {
      return Span{expr.span.offset, part.span.end() - expr.span.offset};
    };
    ExprPtr value =
        builder_.column(*scope_.schema, match->column, through(expr.path[match->parts - 1]));
    for (const ast::Name& field : std::span(expr.path).subspan(match->parts)) {
      value = builder_.apply_operator(".", through(field), {value, text(field.value, field.span)});
    }
    return value;
  }

  // Values that are compared in pairs still share one type. That shows only if one is floating, or
  // text stands beside a number, as other types compare exactly.
  void compare_as_one_type(Span comparison, std::span<ExprPtr> values) {
    if (!numbers::compare_as_numbers(builder_, comparison, values)) return;
    Type type = arrow::null();
    for (const ExprPtr& value : values) {
      if (is_big(value->type)) return;
      type = common_type(type, value->type);
      if (!type) return;
    }
    if (!is_floating(type)) return;
    for (ExprPtr& value : values) value = builder_.convert(value, type);
  }

  ExprPtr between(const ast::Expr& expr) {
    std::vector<ExprPtr> bound = operands(expr);
    compare_as_one_type(expr.span, bound);
    return builder_.connective(Expr::Kind::kAnd, expr.span,
                               {builder_.apply_operator(">=", expr.span, {bound[0], bound[1]}),
                                builder_.apply_operator("<=", expr.span, {bound[0], bound[2]})});
  }

  // A list of constants is compiled into a set; any other is a chain of comparisons.
  ExprPtr in_list(const ast::Expr& expr) {
    std::vector<ExprPtr> bound = operands(expr);
    const auto list = std::span(bound).subspan(1);
    if (std::ranges::contains(bound, nullptr)) return nullptr;
    if (std::ranges::all_of(list, &Expr::is_constant) &&
        std::ranges::none_of(bound, nested::is_nested, &Expr::type)) {
      return builder_.apply_operator("IN", expr.span, std::move(bound));
    }
    compare_as_one_type(expr.span, bound);
    std::vector<ExprPtr> tests;
    for (const ExprPtr& item : list) {
      tests.push_back(builder_.apply_operator("=", expr.span, {bound[0], item}));
    }
    return builder_.connective(Expr::Kind::kOr, expr.span, std::move(tests));
  }

  ExprPtr simple_case(const ast::Expr& expr) {
    std::vector<ExprPtr> bound = arms(expr);
    std::vector<ExprPtr> compared{bound[0]};
    for (std::size_t i = 1; i + 1 < bound.size(); i += 2) compared.push_back(bound[i]);
    compare_as_one_type(expr.span, compared);
    for (std::size_t i = 1; i + 1 < bound.size(); i += 2) {
      bound[i] =
          builder_.apply_operator("=", expr.operands[i].span, {compared[0], compared[(i + 1) / 2]});
    }
    bound.erase(bound.begin());
    return builder_.choice(expr.span, std::move(bound));
  }

  ExprPtr cast(const ast::Expr& expr, OnBadValue policy) {
    ExprPtr value = bind(expr.operands[0]);
    const Result<Type> target = cast_target(expr.type);
    if (!target) return builder_.error(expr.type.span, target.error().message, target.error().hint);
    return builder_.cast(std::move(value), *target, expr.span, policy);
  }

  const Scope& scope_;
  ExprBuilder& builder_;
};

}  // namespace

ExprPtr bind_expression(const ast::Expr& expr, const Scope& scope, ExprBuilder& builder) {
  return ExpressionBinder(scope, builder).bind(expr);
}

}  // namespace penstock::sql
