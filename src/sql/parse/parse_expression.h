#pragma once

#include "sql/parse/ast.h"
#include "sql/parse/token_cursor.h"

namespace penstock::sql {

// The result means nothing if the cursor has failed.
ast::Expr parse_expression(TokenCursor& tokens);

}  // namespace penstock::sql
