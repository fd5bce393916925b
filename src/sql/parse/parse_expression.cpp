#include "sql/parse/parse_expression.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text/text.h"
#include "sql/parse/refusals.h"
#include "sql/parse/size_limits.h"

namespace penstock::sql {
namespace {

using ast::Expr;
using Kind = Expr::Kind;

// Loosest first. DataFusion differs from Postgres here: `||` binds as tightly as `*`.
enum class Level : std::uint8_t {
  kNone,
  kOr,
  kAnd,
  kNot,
  kArrow,
  kIs,
  kLike,
  kCompare,
  kBitOr,
  kShift,
  kBitAnd,
  kAdd,
  kMultiply,
  kTimeZone,
  kPostfix,
};

struct Infix {
  std::string_view token;
  Level level;
  std::string_view name;  // If it is not the token in upper case.
};

constexpr auto kInfixes = std::to_array<Infix>({
    {"or", Level::kOr},
    {"and", Level::kAnd},
    {"->", Level::kArrow},
    {"->>", Level::kArrow},
    {"is", Level::kIs},
    {"like", Level::kLike},
    {"ilike", Level::kLike},
    {"in", Level::kCompare},
    {"between", Level::kCompare},
    {"=", Level::kCompare},
    {"==", Level::kCompare, "="},
    {"<>", Level::kCompare},
    {"!=", Level::kCompare, "<>"},
    {"<", Level::kCompare},
    {"<=", Level::kCompare},
    {">", Level::kCompare},
    {">=", Level::kCompare},
    {"<=>", Level::kCompare},
    {"~", Level::kCompare},
    {"~*", Level::kCompare},
    {"!~", Level::kCompare},
    {"!~*", Level::kCompare},
    {"|", Level::kBitOr},
    {"^", Level::kShift},
    {"#", Level::kShift, "^"},
    {"<<", Level::kShift},
    {">>", Level::kShift},
    {"&", Level::kBitAnd},
    {"+", Level::kAdd},
    {"-", Level::kAdd},
    {"*", Level::kMultiply},
    {"/", Level::kMultiply},
    {"%", Level::kMultiply},
    {"||", Level::kMultiply},
    {"::", Level::kPostfix},
    {"[", Level::kPostfix},
    {".", Level::kPostfix},
});
constexpr Infix kAtTimeZone{"at", Level::kTimeZone, "AT TIME ZONE"};

constexpr auto kTypedLiterals =
    std::to_array<std::string_view>({"date", "time", "timestamp", "interval"});
constexpr auto kBareFunctions =
    std::to_array<std::string_view>({"current_date", "current_time", "current_timestamp"});
constexpr auto kIntervalUnits =
    std::to_array<std::string_view>({"year", "month", "week", "day", "hour", "minute", "second",
                                     "millisecond", "microsecond", "nanosecond"});

class ExpressionParser {
 public:
  explicit ExpressionParser(TokenCursor& tokens) : tokens_(tokens) {}

  // Takes operators that bind more tightly than `floor`.
  Expr parse(Level floor = Level::kNone) {
    const TokenCursor::Nested nested(tokens_);
    const Span start = tokens_.peek().span;
    Expr left = prefix();
    for (const Infix* op = next_infix(); op != nullptr && op->level > floor; op = next_infix()) {
      const bool negated = tokens_.accept("not");
      tokens_.next();
      left = infix(*op, start, std::move(left));
      if (negated) left = negate(std::move(left));
    }
    return left;
  }

 private:
  template <class... Operands>
  static Expr node(Kind kind, std::string text, Operands... operands) {
    Expr result{.kind = kind, .text = std::move(text)};
    (result.operands.push_back(std::move(operands)), ...);
    return result;
  }

  Expr finish(Span start, Expr expr) {
    expr.span = tokens_.since(start);
    for (const Expr& operand : expr.operands)
      expr.height = std::max(expr.height, operand.height + 1);
    if (expr.height > kMaxNesting) tokens_.refuse_nesting(expr.span);
    return expr;
  }

  Expr negate(Expr expr) {
    const Span start = expr.span;
    return finish(start, node(Kind::kOperator, "NOT", std::move(expr)));
  }

  static Expr text_of(const ast::Name& name) {
    return {.kind = Kind::kString, .span = name.span, .text = name.value};
  }

  const Infix* next_infix() const {
    if (tokens_.is("at") && tokens_.is("time", 1)) return &kAtTimeZone;
    const bool negated = tokens_.is("not");
    const auto* op = std::ranges::find_if(
        kInfixes, [&](const Infix& known) { return tokens_.is(known.token, negated ? 1 : 0); });
    if (op == kInfixes.end()) return nullptr;
    const bool negatable = op->level == Level::kLike || op->token == "in" || op->token == "between";
    return !negated || negatable ? op : nullptr;
  }

  Expr infix(const Infix& op, Span start, Expr left) {
    if (op.token == "is") return is_test(start, std::move(left));
    Expr expr =
        node(Kind::kOperator, ascii_upper(op.name.empty() ? op.token : op.name), std::move(left));
    auto& operands = expr.operands;
    if (op.level == Level::kOr || op.level == Level::kAnd) {
      expr.kind = op.level == Level::kOr ? Kind::kOr : Kind::kAnd;
      do {
        operands.push_back(parse(op.level));
      } while (tokens_.accept(op.token));
    } else if (op.token == "in") {
      expr.kind = Kind::kIn;
      tokens_.expect("(");
      list(operands);
      tokens_.expect(")");
    } else if (op.token == "between") {
      expr.kind = Kind::kBetween;
      operands.push_back(parse(op.level));
      tokens_.expect("and");
      operands.push_back(parse(op.level));
    } else if (op.token == "::") {
      expr.kind = Kind::kCast;
      expr.type = type_name();
    } else if (op.token == ".") {
      operands.push_back(text_of(tokens_.any_name("a field name")));
    } else if (op.token == "[") {
      expr.text = "[]";
      operands.push_back(parse());
      if (tokens_.is(":")) tokens_.refuse(tokens_.peek().span, "list slices are not supported");
      tokens_.expect("]");
    } else if (op.token == "=" && tokens_.is("any") && tokens_.is("(", 1)) {
      tokens_.next();
      expr.kind = Kind::kFunction;
      expr.text = "array_has";
      operands.insert(operands.begin(), prefix());
    } else {
      if (op.level == Level::kTimeZone) expect_time_zone();
      operands.push_back(parse(op.level));
      if (op.level == Level::kLike) escape_clause();
    }
    return finish(start, std::move(expr));
  }

  void expect_time_zone() {
    tokens_.expect("time");
    tokens_.expect("zone");
  }

  void escape_clause() {
    if (!tokens_.accept("escape")) return;
    const Token& escape = tokens_.next();
    if (escape.kind != Token::Kind::kString || escape.text != "\\") {
      tokens_.refuse(escape.span, "ESCAPE supports only the backslash");
    }
  }

  Expr is_test(Span start, Expr left) {
    const bool negated = tokens_.accept("not");
    Expr expr = node(Kind::kOperator, "IS NULL", std::move(left));
    if (tokens_.accept("distinct")) {
      tokens_.expect("from");
      expr.text = "IS DISTINCT FROM";
      expr.operands.push_back(parse(Level::kIs));
    } else if (tokens_.is("true") || tokens_.is("false") || tokens_.is("unknown")) {
      expr.text = "IS " + ascii_upper(tokens_.next().text);
    } else if (!tokens_.accept("null")) {
      tokens_.expected("NULL, TRUE, FALSE or DISTINCT FROM");
    }
    expr = finish(start, std::move(expr));
    return negated ? negate(std::move(expr)) : std::move(expr);
  }

  void list(std::vector<Expr>& into) {
    do {
      into.push_back(parse());
    } while (tokens_.accept(","));
  }

  Expr prefix() {
    const Span start = tokens_.peek().span;
    if (!tokens_.accept("(")) return finish(start, term());
    Expr inner = parse();
    if (tokens_.is(",")) tokens_.refuse(tokens_.peek().span, "row values are not supported");
    tokens_.expect(")");
    return inner;
  }

  Expr term() {
    const Token& token = tokens_.peek();
    if (token.kind == Token::Kind::kNumber) return node(Kind::kNumber, tokens_.next().text);
    if (token.kind == Token::Kind::kString) return node(Kind::kString, tokens_.next().text);
    if (tokens_.is("true") || tokens_.is("false")) return node(Kind::kBoolean, tokens_.next().text);
    if (tokens_.accept("null")) return {};
    if (tokens_.accept("not")) return node(Kind::kOperator, "NOT", parse(Level::kNot));
    if (tokens_.is("-") || tokens_.is("+") || tokens_.is("~")) return signed_term();
    if (tokens_.accept("case")) return case_expression();
    if (tokens_.is("[") || (tokens_.is("array") && tokens_.is("[", 1))) return array_literal();
    if (tokens_.is("select") || tokens_.is("with")) refuse_subquery_in_expression(tokens_);
    if (at_typed_literal()) return typed_literal();
    if (tokens_.is_name() && tokens_.is("(", 1)) return call();
    if (at_one_of(kBareFunctions)) return node(Kind::kFunction, tokens_.next().text);

    Expr column{.kind = Kind::kName, .path = {tokens_.name("an expression")}};
    while (tokens_.accept(".")) column.path.push_back(tokens_.any_name("a name"));
    if (std::cmp_greater(column.path.size(), kMaxNesting)) tokens_.refuse_nesting(token.span);
    return column;
  }

  bool at_one_of(std::span<const std::string_view> words) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return tokens_.is(word); });
  }

  Expr signed_term() {
    const std::string& sign = tokens_.next().text;
    Expr operand = parse(Level::kMultiply);
    // The sign joins the literal, or the least BIGINT could not be written.
    if (sign == "-" && operand.kind == Kind::kNumber && !operand.text.starts_with('-')) {
      return node(Kind::kNumber, sign + operand.text);
    }
    return node(Kind::kOperator, "UNARY " + sign, std::move(operand));
  }

  Expr case_expression() {
    Expr expr = tokens_.is("when") ? node(Kind::kCase, "") : node(Kind::kSimpleCase, "", parse());
    do {
      tokens_.expect("when");
      expr.operands.push_back(parse());
      tokens_.expect("then");
      expr.operands.push_back(parse());
    } while (tokens_.is("when"));
    expr.operands.push_back(tokens_.accept("else") ? parse() : Expr{.span = tokens_.peek().span});
    tokens_.expect("end");
    return expr;
  }

  Expr array_literal() {
    Expr expr = node(Kind::kOperator, "ARRAY");
    tokens_.accept("array");
    tokens_.expect("[");
    if (!tokens_.is("]")) list(expr.operands);
    tokens_.expect("]");
    return expr;
  }

  bool at_typed_literal() const {
    const Token::Kind following = tokens_.peek(1).kind;
    return (following == Token::Kind::kString && at_one_of(kTypedLiterals)) ||
           (following == Token::Kind::kNumber && tokens_.is("interval"));
  }

  // DATE '2024-01-31' is a cast of the text, and INTERVAL '1' DAY one of '1 day'.
  Expr typed_literal() {
    const Token& type = tokens_.next();
    const Token& value = tokens_.next();
    Expr expr = node(Kind::kCast, "", text_of({value.text, value.span}));
    expr.type = {.name = ascii_upper(type.text), .span = type.span};
    std::string_view unit = tokens_.peek().text;
    if (unit.ends_with('s')) unit.remove_suffix(1);
    if (type.text == "interval" && tokens_.peek().kind == Token::Kind::kWord &&
        std::ranges::contains(kIntervalUnits, unit)) {
      expr.operands[0].text += " " + tokens_.next().text;
    }
    return expr;
  }

  ast::TypeName type_name() {
    const ast::Name first = tokens_.name("a type");
    ast::TypeName type{.name = ascii_upper(first.value)};
    if (type.name == "DOUBLE") tokens_.accept("precision");
    if (type.name == "CHARACTER" && tokens_.accept("varying")) type.name = "VARCHAR";
    if (tokens_.accept("(")) {
      do {
        const auto parameter = parse_int64(tokens_.peek().text);
        if (!parameter || tokens_.peek().kind != Token::Kind::kNumber) {
          tokens_.expected("a whole number");
        }
        tokens_.next();
        type.parameters.push_back(parameter.value_or(0));
      } while (tokens_.accept(","));
      tokens_.expect(")");
    }
    if (tokens_.accept("unsigned")) type.name += " UNSIGNED";
    if ((tokens_.is("with") || tokens_.is("without")) && tokens_.is("time", 1)) {
      if (tokens_.next().text == "with") type.name += " WITH TIME ZONE";
      expect_time_zone();
    }
    while (tokens_.is("[") && tokens_.is("]", 1)) {
      type.name += tokens_.next().text;
      type.name += tokens_.next().text;
    }
    type.span = tokens_.since(first.span);
    return type;
  }

  Expr call() {
    const Token& name = tokens_.next();
    Expr expr = node(Kind::kFunction, ascii_lower(name.text));
    tokens_.expect("(");
    if (is_aggregate(expr.text)) {
      aggregate_arguments(expr);
    } else if (!keyword_arguments(expr) && !tokens_.is(")")) {
      list(expr.operands);
    }
    tokens_.expect(")");
    if (tokens_.is("over")) refuse_window(tokens_);
    return expr;
  }

  // The binder refuses the call, along with whatever else is wrong.
  void aggregate_arguments(Expr& expr) {
    tokens_.accept("distinct");
    if (!tokens_.accept("*") && !tokens_.is(")")) list(expr.operands);
    refuse_clause_if_any(tokens_);
  }

  // Reads the calls that have a syntax of their own as ordinary ones. False for any other.
  bool keyword_arguments(Expr& expr) {
    auto& operands = expr.operands;
    if (expr.text == "cast" || expr.text == "try_cast") {
      expr.kind = expr.text == "cast" ? Kind::kCast : Kind::kTryCast;
      operands.push_back(parse());
      tokens_.expect("as");
      expr.type = type_name();
    } else if (expr.text == "extract") {
      expr.text = "date_part";
      operands.push_back(text_of(tokens_.any_name("a part of a date")));
      tokens_.expect("from");
      operands.push_back(parse());
    } else if (expr.text == "position") {
      expr.text = "strpos";
      operands.push_back(parse(Level::kCompare));
      // position(text, part) is strpos under another name.
      const bool is_plain_call = tokens_.accept(",");
      if (!is_plain_call) tokens_.expect("in");
      operands.insert(is_plain_call ? operands.end() : operands.begin(), parse());
    } else if (expr.text == "overlay") {
      list(operands);
      if (operands.size() == 1 && tokens_.accept("placing")) {
        operands.push_back(parse());
        substring_range(operands);
      }
    } else if (expr.text == "substring" || expr.text == "substr") {
      list(operands);
      if (operands.size() == 1) substring_range(operands);
    } else if (expr.text == "trim") {
      trim_arguments(expr);
    } else {
      return false;
    }
    return true;
  }

  void substring_range(std::vector<Expr>& operands) {
    if (tokens_.accept("from")) {
      operands.push_back(parse());
    } else if (tokens_.is("for")) {
      operands.push_back({.kind = Kind::kNumber, .span = tokens_.peek().span, .text = "1"});
    }
    if (tokens_.accept("for")) operands.push_back(parse());
  }

  void trim_arguments(Expr& expr) {
    if (tokens_.accept("leading")) {
      expr.text = "ltrim";
    } else if (tokens_.accept("trailing")) {
      expr.text = "rtrim";
    } else {
      tokens_.accept("both");
    }
    if (!tokens_.is("from")) list(expr.operands);
    if (tokens_.accept("from")) expr.operands.insert(expr.operands.begin(), parse());
  }

  TokenCursor& tokens_;
};

}  // namespace

ast::Expr parse_expression(TokenCursor& tokens) { return ExpressionParser(tokens).parse(); }

}  // namespace penstock::sql
