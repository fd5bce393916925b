#include "sql/bind/bind_unnest.h"

#include <algorithm>

#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/bind/bind_expression.h"
#include "sql/nested/lists.h"

namespace penstock::sql {
namespace {

constexpr std::size_t kMaxLists = 100;

bool is_unnest(const ast::Expr& expr) {
  return expr.kind == ast::Expr::Kind::kFunction && expr.text == "unnest" &&
         expr.operands.size() == 1;
}

bool has_unnest(const ast::Expr& expr) {
  return is_unnest(expr) || std::ranges::any_of(expr.operands, has_unnest);
}

ExprPtr bind_list(const ast::Expr& call, const Scope& scope, ExprBuilder& builder) {
  ExprPtr list = bind_expression(call.operands[0], scope, builder);
  if (!list || nested::is_list(list->type)) return list;
  if (nested::is_struct(list->type)) {
    return builder.error(call.span, "unnest of a struct is not supported",
                         "select each field, as in s.amount AS amount");
  }
  return builder.error(list->span,
                       fmt::format("unnest needs a list here, not {}", type_name(list->type)),
                       is_text(list->type) ? "string_to_array splits text into a list" : "");
}

}  // namespace

ExprPtr UnnestBinder::bind(const ast::Expr& expr) {
  if (!has_unnest(expr)) return bind_expression(expr, scope_, builder_);
  ast::Expr replaced = expr;
  replace_calls(replaced);
  return bind_expression(replaced, with_elements_, builder_);
}

void UnnestBinder::replace_calls(ast::Expr& expr) {
  if (!is_unnest(expr)) {
    for (ast::Expr& operand : expr.operands) replace_calls(operand);
    return;
  }
  std::string& column = columns_[builder_.written(expr.span)];
  if (column.empty()) column = add_column(expr);
  expr = {.kind = ast::Expr::Kind::kName, .span = expr.span, .path = {{column, expr.span}}};
}

std::string UnnestBinder::add_column(const ast::Expr& call) {
  ExprPtr list = bind_list(call, scope_, builder_);
  std::string name(builder_.written(call.span));
  if (lists_.size() == kMaxLists) {
    builder_.error(call.span, fmt::format("a SELECT can unnest at most {} lists", kMaxLists));
    with_elements_.schema = nullptr;
  }
  if (!with_elements_.schema) return name;
  while (!with_elements_.schema->GetAllFieldIndices(name).empty()) name += '\'';
  arrow::FieldVector fields = with_elements_.schema->fields();
  fields.push_back(arrow::field(name, list ? nested::element_type(list->type) : arrow::null()));
  with_elements_.schema = arrow::schema(std::move(fields));
  if (!list) with_elements_.broken.insert(name);
  lists_.push_back(std::move(list));
  return name;
}

}  // namespace penstock::sql
