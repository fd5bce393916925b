#pragma once

#include <optional>
#include <string>

#include "sql/bind/scope.h"
#include "sql/expr.h"
#include "sql/parse/ast.h"

namespace penstock::sql {

// The name that DataFusion gives a computed column with no AS, such as `t.a + Int64(1)`. Empty for
// a form whose name in Turbo is not certain.
std::optional<std::string> datafusion_name(const ast::Expr& written, const Expr& bound,
                                           const Scope& scope);

}  // namespace penstock::sql
