#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/diagnostics.h"
#include "sql/expr.h"
#include "sql/parse/ast.h"
#include "sql/query.h"

namespace penstock::sql {

// The names that one SELECT can use.
struct Scope {
  struct Match {
    int column = 0;
    std::size_t parts = 1;  // How much of the path named the column; the rest are fields.
  };

  struct Joined {
    std::string table;  // Its alias, if it has one.
    std::vector<std::pair<std::string, ExprPtr>> columns;
  };

  // Null if the input is unknown through a mistake that is already reported.
  std::shared_ptr<arrow::Schema> schema;
  ColumnAliases column_aliases;
  std::string table;  // Its alias, if it has one.
  // Columns whose own expression has a mistake, and so no type.
  std::set<std::string, std::less<>> broken;
  // Columns that need an AS before they can reach a pipeline's output, and where they are written.
  std::map<std::string, Span, std::less<>> unnamed;

  // What the select list calls its columns, which its WHERE cannot use.
  std::set<std::string, std::less<>> selected;

  std::vector<Joined> joined;

  const Joined* joined_as(std::string_view qualifier) const;
  // The first joined table that could have the column. Null for one of the input.
  const Joined* table_of(std::span<const ast::Name> path) const;
  // For such a path. Null after a mistake.
  ExprPtr resolve_joined(std::span<const ast::Name> path, Diagnostics& diagnostics) const;

  bool is_table(std::string_view qualifier) const;
  // By real name or alias. Reports a miss.
  std::optional<int> find_column(const ast::Name& name, Diagnostics& diagnostics) const;
  // Empty after any mistake, new or old.
  std::optional<Match> resolve(std::span<const ast::Name> path, Diagnostics& diagnostics) const;
};

}  // namespace penstock::sql
