#include "sql/parse/refusals.h"

#include <algorithm>
#include <array>
#include <optional>

#include <fmt/format.h>

namespace penstock::sql {
namespace {

struct Refusal {
  std::string_view message;
  std::string_view hint;
};

constexpr std::string_view kAggregateInDatabase =
    "use a postgres_aggregate sink, or aggregate in the database, in a view for instance";
constexpr std::string_view kUseLookup =
    "keep the keys in a dynamic table and test them with dynamic_table_check";

constexpr Refusal kJoin{
    "this kind of join is not supported: it would have to keep every row of a stream",
    "write JOIN or LEFT JOIN with a dynamic table, ON its key: JOIN wallets w ON w.value = "
    "t.address"};
constexpr Refusal kJoinUnnest{"a join with UNNEST is not supported",
                              "write unnest(list) AS name in the select list"};
constexpr Refusal kWindow{"window functions are not supported: a transform sees one row at a time",
                          kAggregateInDatabase};
constexpr Refusal kLimit{"LIMIT and OFFSET are not supported: a stream has no fixed set of rows",
                         "bound the source with a filter on block_number and set job: true"};

struct Clause {
  std::string_view first;
  std::string_view second;  // Empty if one word is enough.
  Refusal refusal;
};

constexpr auto kClauses = std::to_array<Clause>({
    {"join", "", kJoin},
    {"inner", "join", kJoin},
    {"cross", "join", kJoin},
    {"natural", "join", kJoin},
    {"left", "join", kJoin},
    {"left", "outer", kJoin},
    {"left", "semi", kJoin},
    {"left", "anti", kJoin},
    {"right", "join", kJoin},
    {"right", "outer", kJoin},
    {"full", "join", kJoin},
    {"full", "outer", kJoin},
    {"using", "(", {"USING is not supported", "write ON w.value = a value of the row"}},
    {"group",
     "by",
     {"GROUP BY is not supported: a group of a stream is never complete", kAggregateInDatabase}},
    {"having", "", {"HAVING is not supported: a stream has no groups", "filter rows with WHERE"}},
    {"order",
     "by",
     {"ORDER BY is not supported: a stream has no end to sort up to",
      "rows keep their source's order; sort when you query the sink"}},
    {"similar", "to", {"SIMILAR TO is not supported", "use LIKE, or ~ with a regular expression"}},
    {"limit", "", kLimit},
    {"offset", "", kLimit},
    {"fetch", "first", kLimit},
    {"fetch", "next", kLimit},
    {"window", "", kWindow},
    {"qualify", "", kWindow},
    {"intersect",
     "",
     {"INTERSECT is not supported: it would have to keep every row of a stream", kUseLookup}},
    {"except",
     "",
     {"EXCEPT between queries is not supported: it would have to keep every row of a stream",
      kUseLookup}},
});

constexpr auto kAggregates = std::to_array<std::string_view>(
    {"any_value",   "approx_distinct", "array_agg",  "avg",     "bit_and",
     "bit_or",      "bit_xor",         "bool_and",   "bool_or", "count",
     "first_value", "last_value",      "max",        "mean",    "median",
     "min",         "stddev",          "string_agg", "sum",     "var",
     "variance"});

// Here the message is the reason.
std::optional<Refusal> missing_function(std::string_view name) {
  if (name.starts_with("gs_solana_") || name.starts_with("_gs_solana_") ||
      name == "_gs_decode_instruction_data" || name == "_gs_decode_log_message") {
    return Refusal{"Penstock does not decode Solana data",
                   "write the raw data to the sink and decode it there"};
  }
  if (name == "arrow_cast") return Refusal{"types have their SQL names here", "use CAST"};
  if (name == "any" || name == "all") {
    return Refusal{"only = compares a value with a list",
                   "write value = ANY(list), or put NOT before that"};
  }
  return std::nullopt;
}

const Clause* clause_at(const TokenCursor& tokens) {
  const auto* found = std::ranges::find_if(kClauses, [&](const Clause& clause) {
    return tokens.is(clause.first) && (clause.second.empty() || tokens.is(clause.second, 1));
  });
  return found == kClauses.end() ? nullptr : found;
}

void refuse(TokenCursor& tokens, const Refusal& refusal) {
  tokens.refuse(tokens.peek().span, std::string(refusal.message), std::string(refusal.hint));
}

}  // namespace

bool at_refused_clause(const TokenCursor& tokens) { return clause_at(tokens) != nullptr; }

void refuse_clause_if_any(TokenCursor& tokens) {
  const Clause* clause = clause_at(tokens);
  if (clause == nullptr) return;
  refuse(tokens, tokens.is("join", 1) && tokens.is("unnest", 2) ? kJoinUnnest : clause->refusal);
}

void refuse_join(TokenCursor& tokens) {
  refuse(tokens, tokens.is("unnest", 1) ? kJoinUnnest : kJoin);
}

void refuse_window(TokenCursor& tokens) { refuse(tokens, kWindow); }

void refuse_subquery_in_expression(TokenCursor& tokens) {
  refuse(tokens, {"a subquery is supported only in FROM: here it would need all of another stream",
                  kUseLookup});
}

void refuse_missing_functions(TokenCursor& tokens, const ast::Expr& expr) {
  if (expr.kind == ast::Expr::Kind::kFunction) {
    if (const auto refusal = missing_function(expr.text)) {
      tokens.refuse(
          {expr.span.offset, expr.text.size()},
          fmt::format("the function '{}' is not supported: {}", expr.text, refusal->message),
          std::string(refusal->hint));
    }
  }
  for (const ast::Expr& operand : expr.operands) refuse_missing_functions(tokens, operand);
}

bool is_aggregate(std::string_view function) {
  return std::ranges::contains(kAggregates, function);
}

Diagnostic aggregate_refusal(std::string_view function, Span span) {
  return {.span = span,
          .message = fmt::format(
              "the aggregate '{}' is not supported: a transform sees one row at a time", function),
          .hint = std::string(kAggregateInDatabase)};
}

Diagnostic distinct_refusal(Span span) {
  return {.span = span,
          .message = "DISTINCT is not supported: it would have to keep every row of a stream",
          .hint = "give the sink a primary_key, so that it keeps one row for each key"};
}

}  // namespace penstock::sql
