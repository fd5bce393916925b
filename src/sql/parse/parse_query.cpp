#include <algorithm>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/parse/ast.h"
#include "sql/parse/parse_expression.h"
#include "sql/parse/refusals.h"
#include "sql/parse/size_limits.h"
#include "sql/parse/token_cursor.h"
#include "sql/query.h"

namespace penstock::sql {
namespace {

ast::Select select_all(ast::From from, Span span) {
  return {.span = span, .items = {{.span = span}}, .from = std::move(from)};
}

ast::Expr expression(TokenCursor& tokens) {
  ast::Expr expr = parse_expression(tokens);
  refuse_missing_functions(tokens, expr);
  return expr;
}

class QueryParser {
 public:
  explicit QueryParser(TokenCursor& tokens) : tokens_(tokens) {}

  std::vector<ast::Block> statement() {
    query();
    tokens_.accept(";");
    if (!tokens_.at_end()) tokens_.expected("the end of the query");
    return std::move(blocks_);
  }

 private:
  struct NamedBlock {
    std::string name;
    std::size_t block;
  };

  // Returns the place of the query's block.
  std::size_t query() {
    const TokenCursor::Nested nested(tokens_);
    const std::size_t outer_names = named_.size();
    if (tokens_.accept("with")) with_clause();
    ast::Block block;
    do {
      block.branches.push_back(branch());
      refuse_clause_if_any(tokens_);
    } while (union_all());
    named_.resize(outer_names);
    blocks_.push_back(std::move(block));
    return blocks_.size() - 1;
  }

  std::size_t parenthesised_query() {
    tokens_.expect("(");
    const std::size_t block = query();
    tokens_.expect(")");
    return block;
  }

  void with_clause() {
    if (tokens_.is("recursive")) {
      tokens_.refuse(tokens_.peek().span, "WITH RECURSIVE is not supported");
    }
    const std::size_t outer_names = named_.size();
    do {
      ast::Name name = tokens_.name("a name for the WITH query");
      if (std::ranges::contains(named_ | std::views::drop(outer_names), name.value,
                                &NamedBlock::name)) {
        tokens_.refuse(name.span, fmt::format("WITH defines '{}' twice", name.value));
      }
      refuse_column_list();
      tokens_.expect("as");
      const std::size_t block = parenthesised_query();
      named_.push_back({std::move(name.value), block});
    } while (tokens_.accept(","));
  }

  void refuse_column_list() {
    if (!tokens_.is("(")) return;
    tokens_.refuse(tokens_.peek().span, "a list of column names is not supported here",
                   "name the columns with AS in the select list");
  }

  bool union_all() {
    const Span span = tokens_.peek().span;
    if (!tokens_.accept("union")) return false;
    if (!tokens_.accept("all")) {
      tokens_.refuse(span, "plain UNION is not supported: it would have to keep every row",
                     "use UNION ALL");
    }
    if (tokens_.is("by")) {
      tokens_.refuse(span, "UNION ALL BY NAME is not supported",
                     "list the columns in the same order in each branch");
    }
    return true;
  }

  ast::Select branch() {
    const Span start = tokens_.peek().span;
    if (++selects_ > kMaxSelects) {
      tokens_.refuse(start, fmt::format("the query has more than {} SELECTs", kMaxSelects),
                     "split it over several transforms");
    }
    if (tokens_.is("values")) {
      tokens_.refuse(start, "VALUES is not supported: rows must come from a source",
                     "for a fixed list of keys use IN or a dynamic table");
    }
    if (!tokens_.is("(")) return select();
    const std::size_t block = parenthesised_query();
    return select_all({.block = block}, tokens_.since(start));
  }

  ast::Select select() {
    ast::Select result{.span = tokens_.peek().span};
    tokens_.expect("select");
    if (tokens_.is("distinct")) {
      result.distinct = tokens_.next().span;
      if (tokens_.is("on")) {
        const Diagnostic refusal = distinct_refusal(tokens_.since(*result.distinct));
        tokens_.refuse(refusal.span, refusal.message, refusal.hint);
      }
    } else {
      tokens_.accept("all");
    }
    // A comma before FROM is allowed.
    do {
      result.items.push_back(item());
    } while (tokens_.accept(",") && !at_from_clause());
    if (tokens_.accept("from")) result.from = from();
    while (result.from && at_join()) {
      if (result.joins.size() == kMaxJoins) {
        tokens_.refuse(tokens_.peek().span,
                       fmt::format("a SELECT can have at most {} joins", kMaxJoins),
                       "split it over several transforms");
      }
      result.joins.push_back(join());
    }
    if (tokens_.accept("where")) result.where = expression(tokens_);
    result.span = tokens_.since(result.span);
    return result;
  }

  // As opposed to a column named `from` that lacks its quotes.
  bool at_from_clause() const {
    return tokens_.is("from") && (tokens_.is_name(1) || tokens_.is("(", 1));
  }

  bool at_star() const {
    std::size_t ahead = 0;
    while (tokens_.is_name(ahead) && tokens_.is(".", ahead + 1)) ahead += 2;
    return tokens_.is("*", ahead);
  }

  ast::SelectItem item() {
    ast::SelectItem result{.span = tokens_.peek().span};
    if (!at_star()) {
      result.expression = expression(tokens_);
      result.span = tokens_.since(result.span);
      result.alias = alias();
      return result;
    }
    if (!tokens_.is("*")) {
      result.qualifier = dotted_name();
      tokens_.expect(".");
    }
    tokens_.expect("*");
    if (tokens_.accept("except") || tokens_.accept("exclude")) result.except = excepted_columns();
    if (tokens_.is("replace") || tokens_.is("rename")) {
      tokens_.refuse(tokens_.peek().span,
                     fmt::format("* {} is not supported", ascii_upper(tokens_.peek().text)),
                     "drop the column with * EXCEPT and add it again with AS");
    }
    result.span = tokens_.since(result.span);
    return result;
  }

  std::vector<ast::Name> excepted_columns() {
    if (!tokens_.accept("(")) return {tokens_.name("a column")};
    std::vector<ast::Name> names;
    do {
      names.push_back(tokens_.any_name("a column"));
    } while (tokens_.accept(","));
    tokens_.expect(")");
    return names;
  }

  std::optional<ast::Name> alias() {
    if (tokens_.accept("as")) {
      if (tokens_.peek().kind != Token::Kind::kString) return tokens_.any_name("a name");
      const Token& text = tokens_.next();
      return ast::Name{text.text, text.span};
    }
    if (!tokens_.is_name() || at_refused_clause(tokens_)) return std::nullopt;
    return tokens_.name("a name");
  }

  // Keeps the case even without quotes, because the names of nodes come from YAML.
  Located<std::string> dotted_name() {
    const Span start = tokens_.peek().span;
    std::string name;
    do {
      const bool quoted = tokens_.peek().kind == Token::Kind::kQuotedName;
      const ast::Name part = name.empty() ? tokens_.name("the name of a source or transform")
                                          : tokens_.any_name("a name");
      if (!name.empty()) name += '.';
      name += quoted ? part.value : tokens_.written(part.span);
    } while (!tokens_.is("*", 1) && tokens_.accept("."));
    return {std::move(name), tokens_.since(start)};
  }

  ast::From from() {
    ast::From result;
    if (tokens_.is("(")) {
      result.block = parenthesised_query();
    } else {
      if (!tokens_.is(".", 1)) result.block = named_block(tokens_.peek().text);
      result.name = dotted_name();
      if (tokens_.is("(")) tokens_.refuse(result.name.span, "table functions are not supported");
      if (tokens_.is("-")) {
        tokens_.expected("the end of the name", "a name with a hyphen needs double quotes");
      }
    }
    result.alias = alias();
    refuse_column_list();
    if (tokens_.is(",")) refuse_join(tokens_);
    return result;
  }

  // One of the kinds that are supported.
  bool at_join() const {
    std::size_t ahead = tokens_.is("inner") || tokens_.is("left") ? 1 : 0;
    if (tokens_.is("left") && tokens_.is("outer", 1)) ++ahead;
    return !tokens_.failed() && tokens_.is("join", ahead) && !tokens_.is("unnest", ahead + 1);
  }

  ast::Join join() {
    ast::Join result{.is_left = tokens_.accept("left")};
    tokens_.accept(result.is_left ? "outer" : "inner");
    tokens_.expect("join");
    const Span start = tokens_.peek().span;
    result.table = from();
    if (result.table.block) result.table.name.span = tokens_.since(start);
    if (!tokens_.accept("on")) tokens_.expected("ON", "write ON w.value = a value of the row");
    result.on = expression(tokens_);
    return result;
  }

  std::optional<std::size_t> named_block(std::string_view name) const {
    for (const NamedBlock& named : named_ | std::views::reverse) {
      if (named.name == name) return named.block;
    }
    return std::nullopt;
  }

  TokenCursor& tokens_;
  std::vector<ast::Block> blocks_;
  std::vector<NamedBlock> named_;  // The WITH queries in scope, innermost last.
  std::size_t selects_ = 0;
};

ParsedQuery make_parsed(std::string_view sql, std::vector<ast::Block> blocks) {
  return ParsedQuery(std::make_shared<const ast::Statement>(std::string(sql), std::move(blocks)));
}

}  // namespace

std::optional<ParsedQuery> parse_query(std::string_view sql, Diagnostics& diagnostics) {
  auto tokens = tokenize(sql, diagnostics);
  if (!tokens) return std::nullopt;
  TokenCursor cursor(sql, std::move(*tokens), diagnostics);
  auto blocks = QueryParser(cursor).statement();
  if (cursor.failed()) return std::nullopt;
  return make_parsed(sql, std::move(blocks));
}

std::optional<ParsedQuery> parse_filter(std::string_view predicate, std::string table,
                                        Diagnostics& diagnostics) {
  auto tokens = tokenize(predicate, diagnostics);
  if (!tokens) return std::nullopt;
  TokenCursor cursor(predicate, std::move(*tokens), diagnostics);
  ast::Select select = select_all({.name = {std::move(table)}}, {0, predicate.size()});
  select.where = expression(cursor);
  refuse_clause_if_any(cursor);
  if (!cursor.at_end()) cursor.expected("the end of the filter");
  if (cursor.failed()) return std::nullopt;
  std::vector<ast::Block> blocks(1);
  blocks[0].branches.push_back(std::move(select));
  return make_parsed(predicate, std::move(blocks));
}

std::vector<Located<std::string>> ParsedQuery::tables() const {
  std::vector<Located<std::string>> names;
  for (const ast::Block& block : statement_->blocks) {
    for (const ast::Select& select : block.branches) {
      if (select.from && !select.from->block) names.push_back(select.from->name);
    }
  }
  std::ranges::sort(names, {}, [](const auto& name) { return name.span.offset; });
  return names;
}

}  // namespace penstock::sql
