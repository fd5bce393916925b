#pragma once

#include <vector>

#include "sql/bind/expr_builder.h"
#include "sql/bind/scope.h"

namespace penstock::sql {

// A join is no step of its own. It adds expressions to the scope, and an inner one terms to the
// filter, so that it is pushed down and given history as its check is. Returns those terms.
std::vector<ExprPtr> bind_join(const ast::Join& join, const Catalog& catalog, Scope& scope,
                               ExprBuilder& builder);

}  // namespace penstock::sql
