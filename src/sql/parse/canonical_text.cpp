#include "sql/parse/canonical_text.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/parse/ast.h"
#include "sql/parse/lexer.h"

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

std::size_t mentions(std::string_view sql, std::string_view word) {
  Diagnostics none;
  return std::ranges::count_if(
      tokenize(sql, none).value_or(std::vector<Token>()),
      [&](const Token& token) { return equals_ignoring_case(token.text, word); });
}

// `all` is the text of every query, so that it shows whether any could read the item.
bool is_unread(const ast::SelectItem& item, std::string_view own_text, std::string_view all) {
  const bool is_column = item.expression && item.expression->kind == Kind::kName;
  if ((!item.alias && !is_column) || mentions(own_text, "unnest") > 0) return false;
  const std::string& name = item.alias ? item.alias->value : item.expression->path.back().value;
  return mentions(all, name) == mentions(own_text, name);
}

}  // namespace

std::string canonical_lineage(const ParsedQuery& last, std::span<const ParsedQuery> feeders) {
  std::string all = last.statement().text;
  for (const ParsedQuery& feeder : feeders) all += '\n' + feeder.statement().text;
  // These two read columns by their place.
  const bool reads_any = mentions(all, "union") > 0 || mentions(last.statement().text, "*") > 0;

  std::string text = canonical_text(last);
  for (const ParsedQuery& feeder : feeders) {
    const std::string_view sql = feeder.statement().text;
    const auto& items = feeder.statement().blocks.back().branches.front().items;
    std::size_t at = items.front().span.offset;
    text += "; " + tokens_of(sql.substr(0, at));
    for (const ast::SelectItem& item : items) {
      const std::size_t end = &item != &items.back() ? (&item + 1)->span.offset
                              : item.alias           ? item.alias->span.end()
                                                     : item.span.end();
      const std::string_view own = sql.substr(at, end - at);
      at = end;
      if (!reads_any && is_unread(item, own, all)) continue;
      text += tokens_of(own);
      if (!text.ends_with(", ")) text += ", ";
    }
    text += tokens_of(sql.substr(at));
  }
  return text;
}

std::string canonical_text(const ParsedQuery& query) { return tokens_of(query.statement().text); }

std::string canonical_filter(const ParsedQuery& filter, std::string_view column) {
  const ast::Statement& statement = filter.statement();
  return terms_of(*statement.blocks.back().branches.front().where, statement.text, column);
}

}  // namespace penstock::sql
