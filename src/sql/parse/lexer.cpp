#include "sql/parse/lexer.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/parse/size_limits.h"

namespace penstock::sql {
namespace {

// A symbol comes before its own prefixes.
constexpr auto kSymbols = std::to_array<std::string_view>(
    {"!~*", "<=>", "->>", "->", "<=", ">=", "<>", "!=", "==", "||", "::", "<<",
     ">>",  "!~",  "~*",  "(",  ")",  "[",  "]",  ",",  ".",  ";",  "+",  "-",
     "*",   "/",   "%",   "=",  "<",  ">",  "&",  "|",  "^",  "#",  "~",  ":"});

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_word(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool continues_word(char c) { return starts_word(c) || is_digit(c) || c == '$'; }

class Lexer {
 public:
  Lexer(std::string_view sql, Diagnostics& diagnostics) : sql_(sql), diagnostics_(diagnostics) {}

  std::optional<std::vector<Token>> run() {
    while (at_ < sql_.size()) {
      start_ = at_;
      if (!step()) return std::nullopt;
    }
    // A complaint about the end points just after the last token, not at trailing blank lines.
    tokens_.push_back({.span = {tokens_.empty() ? 0 : tokens_.back().span.end(), 0}});
    return std::move(tokens_);
  }

 private:
  char peek(std::size_t ahead = 0) const {
    return at_ + ahead < sql_.size() ? sql_[at_ + ahead] : '\0';
  }
  bool next_is(std::string_view text) const { return sql_.substr(at_).starts_with(text); }
  std::string_view lexeme() const { return sql_.substr(start_, at_ - start_); }

  void skip_while(bool (*belongs)(char)) {
    while (at_ < sql_.size() && belongs(sql_[at_])) ++at_;
  }

  bool emit(Token::Kind kind, std::string text) {
    tokens_.push_back({kind, std::move(text), {start_, at_ - start_}});
    return true;
  }

  bool refuse(std::size_t length, std::string message, std::string hint = {}) {
    diagnostics_.error({start_, length}, std::move(message), std::move(hint));
    return false;
  }

  bool step() {
    const char first = peek();
    if (first == ' ' || (first >= '\t' && first <= '\r')) {
      ++at_;
      return true;
    }
    if (next_is("--")) {
      skip_while([](char c) { return c != '\n'; });
      return true;
    }
    if (next_is("/*")) return block_comment();
    if (first == '\'') return quoted(Token::Kind::kString);
    if (first == '"' || first == '`') return quoted(Token::Kind::kQuotedName);
    if (is_digit(first) || (first == '.' && is_digit(peek(1)))) return number();
    if (starts_word(first)) return word();
    return symbol();
  }

  bool block_comment() {
    int depth = 0;
    do {
      if (at_ >= sql_.size()) return refuse(2, "this comment is never closed", "end it with */");
      const int change = (next_is("/*") ? 1 : 0) - (next_is("*/") ? 1 : 0);
      depth += change;
      at_ += change == 0 ? 1 : 2;
    } while (depth > 0);
    return true;
  }

  bool quoted(Token::Kind kind) {
    const char quote = sql_[at_++];
    std::string value;
    for (;;) {
      const std::size_t close = sql_.find(quote, at_);
      if (close == std::string_view::npos) {
        return refuse(1, fmt::format("this {} is never closed", quote),
                      "to put the quote itself inside, write it twice");
      }
      value += sql_.substr(at_, close - at_);
      at_ = close + 1;
      if (peek() != quote) break;
      value += sql_[at_++];
    }
    if (kind == Token::Kind::kQuotedName && value.empty()) {
      return refuse(2, "a quoted name cannot be empty", "empty text is written ''");
    }
    return emit(kind, std::move(value));
  }

  bool word() {
    skip_while(continues_word);
    if (at_ - start_ == 1 && peek() == '\'') {
      return refuse(2, fmt::format("{}'...' literals are not supported", lexeme()),
                    "use plain quotes, inside which a backslash has no special meaning");
    }
    return emit(Token::Kind::kWord, ascii_lower(lexeme()));
  }

  bool number() {
    skip_while(is_digit);
    if (peek() == '.') {
      ++at_;
      skip_while(is_digit);
    }
    if (peek() == 'e' || peek() == 'E') {
      const std::size_t first_digit = peek(1) == '+' || peek(1) == '-' ? 2 : 1;
      if (is_digit(peek(first_digit))) {
        at_ += first_digit;
        skip_while(is_digit);
      }
    }
    if (!starts_word(peek())) return emit(Token::Kind::kNumber, std::string(lexeme()));
    skip_while(continues_word);
    if (lexeme().starts_with("0x")) {
      return refuse(lexeme().size(), "hex literals are not supported",
                    "addresses and hashes are text: put them in single quotes");
    }
    return refuse(lexeme().size(), "malformed number",
                  "a name that begins with a digit needs double quotes");
  }

  bool symbol() {
    const auto* found =
        std::ranges::find_if(kSymbols, [&](std::string_view known) { return next_is(known); });
    if (found != kSymbols.end()) {
      at_ += found->size();
      return emit(Token::Kind::kSymbol, std::string(*found));
    }
    ++at_;
    skip_while(is_utf8_continuation);
    return refuse(
        lexeme().size(), fmt::format("unexpected character {:?}", lexeme()),
        lexeme() == "{"
            ? "make a struct with named_struct('name', value)"
            : "text goes in plain single quotes, and unusual names in plain double quotes");
  }

  std::string_view sql_;
  Diagnostics& diagnostics_;
  std::vector<Token> tokens_;
  std::size_t start_ = 0;
  std::size_t at_ = 0;
};

}  // namespace

std::optional<std::vector<Token>> tokenize(std::string_view sql, Diagnostics& diagnostics) {
  if (sql.size() > kMaxSqlBytes) {
    diagnostics.error({}, fmt::format("the SQL is longer than {} MiB", kMaxSqlBytes >> 20U),
                      "keep long lists of values in a dynamic table");
    return std::nullopt;
  }
  if (const std::size_t offset = find_invalid_utf8(sql); offset != std::string_view::npos) {
    diagnostics.error({offset, 1}, "the SQL is not valid UTF-8");
    return std::nullopt;
  }
  return Lexer(sql, diagnostics).run();
}

}  // namespace penstock::sql
