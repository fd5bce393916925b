#pragma once

#include "sql/bind/expr_builder.h"
#include "sql/bind/scope.h"
#include "sql/parse/ast.h"

namespace penstock::sql {

// Null after a mistake.
ExprPtr bind_expression(const ast::Expr& expr, const Scope& scope, ExprBuilder& builder);

}  // namespace penstock::sql
