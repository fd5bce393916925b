#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/diagnostics.h"
#include "sql/parse/ast.h"
#include "sql/parse/lexer.h"

namespace penstock::sql {

// A parser's place among the tokens. After the first mistake it shows only the end of the text and
// reports nothing more, so the grammar unwinds without checking each step.
class TokenCursor {
 public:
  // Counts one level of recursion while it lives.
  class Nested {
   public:
    explicit Nested(TokenCursor& cursor);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --cursor_.depth_; }

   private:
    TokenCursor& cursor_;
  };

  TokenCursor(std::string_view sql, std::vector<Token> tokens, Diagnostics& diagnostics)
      : sql_(sql), tokens_(std::move(tokens)), diagnostics_(diagnostics) {}

  const Token& peek(std::size_t ahead = 0) const;
  const Token& next();
  bool at_end() const { return peek().kind == Token::Kind::kEnd; }

  // `text` is a symbol or a lower-case keyword.
  bool is(std::string_view text, std::size_t ahead = 0) const;
  bool accept(std::string_view text);
  void expect(std::string_view text);

  // A quoted name, or a word that is not reserved.
  bool is_name(std::size_t ahead = 0) const;
  ast::Name name(std::string_view what);
  // Where even a reserved word can only be a name, as after a dot or AS.
  ast::Name any_name(std::string_view what);

  // From the beginning of `start` to the end of the last token taken.
  Span since(Span start) const;
  std::string_view written(Span span) const { return sql_.substr(span.offset, span.length); }

  void refuse(Span span, std::string message, std::string hint = {});
  void refuse_nesting(Span span);
  void expected(std::string_view what, std::string hint = {});
  bool failed() const { return failed_; }

 private:
  std::string_view sql_;
  std::vector<Token> tokens_;
  Diagnostics& diagnostics_;
  std::size_t at_ = 0;
  int depth_ = 0;
  bool failed_ = false;
};

}  // namespace penstock::sql
