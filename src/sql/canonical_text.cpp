#include "sql/canonical_text.h"

#include <algorithm>

#include <fmt/format.h>

#include "sql/ast.h"
#include "sql/lexer.h"

namespace penstock::sql {
namespace {

using Kind = ast::Expr::Kind;

std::string tokens_of(std::string_view sql) {
  Diagnostics none;
  std::string text;
  for (const Token& token : tokenize(sql, none).value_or(std::vector<Token>())) {
    if (token.kind == Token::Kind::kString) {
      text += fmt::format("'{}:{} ", token.text.size(), token.text);
    } else if (token.kind != Token::Kind::kEnd && token.text != ";") {
      text += token.text + ' ';
    }
  }
  return text;
}

bool is_bound(const ast::Expr& term, std::string_view column) {
  const bool compares = term.kind == Kind::kOperator &&
                        term.text.find_first_not_of("<=>") == std::string::npos &&
                        term.text != "<>";
  return (compares || term.kind == Kind::kBetween) &&
         std::ranges::all_of(term.operands, [&](const ast::Expr& operand) {
           return operand.kind == Kind::kNumber ||
                  (operand.kind == Kind::kName && operand.path.back().value == column);
         });
}

std::string terms_of(const ast::Expr& condition, std::string_view sql, std::string_view column) {
  if (is_bound(condition, column)) return {};
  if (condition.kind != Kind::kAnd) {
    return tokens_of(sql.substr(condition.span.offset, condition.span.length)) + "; ";
  }
  std::string text;
  for (const ast::Expr& term : condition.operands) text += terms_of(term, sql, column);
  return text;
}

}  // namespace

std::string canonical_text(const ParsedQuery& query) { return tokens_of(query.statement().text); }

std::string canonical_filter(const ParsedQuery& filter, std::string_view column) {
  const ast::Statement& statement = filter.statement();
  return terms_of(*statement.blocks.back().branches.front().where, statement.text, column);
}

}  // namespace penstock::sql
