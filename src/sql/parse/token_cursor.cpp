#include "sql/parse/token_cursor.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/parse/size_limits.h"

namespace penstock::sql {
namespace {

constexpr auto kReserved = std::to_array<std::string_view>(
    {"and",  "as",    "between", "case",  "distinct", "else",      "except", "false",
     "from", "group", "having",  "ilike", "in",       "intersect", "is",     "join",
     "like", "limit", "not",     "null",  "on",       "or",        "order",  "select",
     "then", "true",  "union",   "when",  "where",    "with"});

bool is_reserved(const Token& token) {
  return token.kind == Token::Kind::kWord && std::ranges::contains(kReserved, token.text);
}

}  // namespace

TokenCursor::Nested::Nested(TokenCursor& cursor) : cursor_(cursor) {
  if (++cursor_.depth_ > kMaxNesting) cursor_.refuse_nesting(cursor_.peek().span);
}

const Token& TokenCursor::peek(std::size_t ahead) const {
  return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
}

const Token& TokenCursor::next() {
  const Token& token = peek();
  if (!at_end()) ++at_;
  return token;
}

bool TokenCursor::is(std::string_view text, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::kWord || token.kind == Token::Kind::kSymbol) &&
         token.text == text;
}

bool TokenCursor::accept(std::string_view text) {
  if (!is(text)) return false;
  next();
  return true;
}

void TokenCursor::expect(std::string_view text) {
  if (!accept(text)) expected(fmt::format("'{}'", ascii_upper(text)));
}

bool TokenCursor::is_name(std::size_t ahead) const {
  const Token& token = peek(ahead);
  return token.kind == Token::Kind::kQuotedName ||
         (token.kind == Token::Kind::kWord && !is_reserved(token));
}

ast::Name TokenCursor::name(std::string_view what) {
  if (is_reserved(peek())) {
    expected(what, fmt::format("if this is a name, quote it: \"{}\"", peek().text));
  }
  return any_name(what);
}

ast::Name TokenCursor::any_name(std::string_view what) {
  if (peek().kind != Token::Kind::kWord && peek().kind != Token::Kind::kQuotedName) expected(what);
  const Token& token = next();
  return {token.text, token.span};
}

Span TokenCursor::since(Span start) const {
  const std::size_t end = at_ == 0 ? 0 : tokens_[at_ - 1].span.end();
  return {start.offset, std::max(end, start.offset) - start.offset};
}

void TokenCursor::refuse(Span span, std::string message, std::string hint) {
  if (!failed_) diagnostics_.error(span, std::move(message), std::move(hint));
  failed_ = true;
  at_ = tokens_.size() - 1;
}

void TokenCursor::refuse_nesting(Span span) {
  refuse(span, fmt::format("the SQL is nested more than {} levels deep", kMaxNesting),
         "split it over several transforms");
}

void TokenCursor::expected(std::string_view what, std::string hint) {
  const Token& token = peek();
  std::string found = fmt::format("'{:.40}'", written(token.span));
  if (token.kind == Token::Kind::kString) found = "quoted text";
  if (at_end()) found = "the end of the SQL";
  refuse(token.span, fmt::format("expected {}, found {}", what, found), std::move(hint));
}

}  // namespace penstock::sql
