#pragma once

#include "sql/ast.h"
#include "sql/expr_builder.h"
#include "sql/scope.h"

namespace penstock::sql {

// Null after a mistake.
ExprPtr bind_expression(const ast::Expr& expr, const Scope& scope, ExprBuilder& builder);

}  // namespace penstock::sql
