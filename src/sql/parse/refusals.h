#pragma once

#include <string>
#include <string_view>

#include "base/diagnostics.h"
#include "sql/parse/ast.h"
#include "sql/parse/token_cursor.h"

namespace penstock::sql {

// What SQL has and a stream cannot: each is refused with the reason and what to use.

// True if the next tokens begin a join, or a clause such as GROUP BY.
bool at_refused_clause(const TokenCursor& tokens);
void refuse_clause_if_any(TokenCursor& tokens);
void refuse_join(TokenCursor& tokens);
void refuse_window(TokenCursor& tokens);
void refuse_subquery_in_expression(TokenCursor& tokens);
// Refuses the first call within `expr` of a function that Turbo has and Penstock lacks.
void refuse_missing_functions(TokenCursor& tokens, const ast::Expr& expr);

bool is_aggregate(std::string_view function);
Diagnostic aggregate_refusal(std::string_view function, Span span);
Diagnostic distinct_refusal(Span span);

}  // namespace penstock::sql
