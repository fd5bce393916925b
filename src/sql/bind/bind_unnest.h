#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sql/bind/expr_builder.h"
#include "sql/bind/scope.h"
#include "sql/parse/ast.h"

namespace penstock::sql {

// Binds the expressions of one select list. Each call of unnest becomes a column of elements,
// numbered after the input's columns.
class UnnestBinder {
 public:
  UnnestBinder(const Scope& scope, ExprBuilder& builder)
      : scope_(scope), with_elements_(scope), builder_(builder) {}

  // Null after a mistake.
  ExprPtr bind(const ast::Expr& expr);
  // The arguments of unnest, in the order of their columns.
  std::vector<ExprPtr> take_lists() { return std::move(lists_); }

 private:
  void replace_calls(ast::Expr& expr);
  std::string add_column(const ast::Expr& call);

  const Scope& scope_;
  Scope with_elements_;
  ExprBuilder& builder_;
  std::vector<ExprPtr> lists_;
  std::map<std::string_view, std::string> columns_;  // By the text of the call.
};

}  // namespace penstock::sql
