#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/batch.h"
#include "base/diagnostics.h"
#include "base/error.h"
#include "sql/exec/context.h"

namespace penstock::sql {

class FunctionRegistry;
struct Lookup;
struct Plan;
namespace ast {
struct Statement;
}

// From a further name to the real one. Such names resolve, but `*` does not show them.
using ColumnAliases = std::map<std::string, std::string, std::less<>>;

struct TableInfo {
  std::shared_ptr<arrow::Schema> schema;
  ColumnAliases column_aliases;
};

struct Catalog {
  std::map<std::string, TableInfo, std::less<>> tables;
  std::map<std::string, std::shared_ptr<const Lookup>, std::less<>> lookups;
};

// A query whose syntax is right. Immutable; it owns a copy of its text.
class ParsedQuery {
 public:
  explicit ParsedQuery(std::shared_ptr<const ast::Statement> statement)
      : statement_(std::move(statement)) {}

  // Each mention of a node, as written. Names that WITH defines are left out.
  std::vector<Located<std::string>> tables() const;
  const ast::Statement& statement() const { return *statement_; }

 private:
  std::shared_ptr<const ast::Statement> statement_;
};

std::optional<ParsedQuery> parse_query(std::string_view sql, Diagnostics& diagnostics);
// SELECT * FROM table WHERE predicate, with spans relative to the predicate.
std::optional<ParsedQuery> parse_filter(std::string_view predicate, std::string table,
                                        Diagnostics& diagnostics);

// The name that matches exactly, or else the only one that matches ignoring case.
std::optional<std::string> resolve_table(std::string_view written,
                                         std::span<const std::string> names);

// Batches of one stream by catalog name. A table that is absent has no rows this time.
using Inputs = std::map<std::string, Batch, std::less<>>;

// Both inclusive. If min exceeds max, no row can pass.
struct IntegerBounds {
  std::optional<std::int64_t> min;
  std::optional<std::int64_t> max;

  bool operator==(const IntegerBounds&) const = default;
};

// A query ready to run: immutable, cheap to copy and safe to share between threads.
class Query {
 public:
  explicit Query(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)) {}

  const std::shared_ptr<arrow::Schema>& schema() const;
  // The inputs' aliases of those columns that `*` passed on.
  const ColumnAliases& column_aliases() const;

  // The output is in order of position, stably, and may have no rows.
  Result<Batch> run(const Inputs& inputs, EvalContext& context) const;

  // A range outside which no value of an input column passes the filters. It may be wider than
  // need be, and is open for a query with UNION ALL.
  IntegerBounds integer_bounds(std::string_view column) const;

  const Plan& plan() const { return *plan_; }

 private:
  std::shared_ptr<const Plan> plan_;
};

struct BindOptions {
  // Appends `_gs_op` to a select list that lacks it, if the input has it.
  bool carry_operation = true;
  // Accepts DISTINCT and removes nothing, for a caller that keeps a set anyway.
  bool ignore_distinct = false;
  // Accepts a SELECT with no FROM, which gives one row on every run. Such a caller only shows the
  // result, so a column with no AS is named by its text.
  bool allow_missing_from = false;
};

// Reports every mistake that it can find. The query keeps no reference to any argument.
std::optional<Query> bind_query(const ParsedQuery& parsed, const Catalog& catalog,
                                const FunctionRegistry& functions, Diagnostics& diagnostics,
                                BindOptions options = {});

}  // namespace penstock::sql
