#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sql/bind/expr_builder.h"
#include "sql/bind/scope.h"
#include "sql/parse/ast.h"

namespace penstock::sql {

struct OutputColumn {
  std::string name;
  ExprPtr value;  // Null after a mistake.
  Span span;
  std::optional<Span> unnamed;  // As in Scope.
};

struct SelectList {
  std::vector<OutputColumn> columns;
  ColumnAliases column_aliases;
  std::vector<ExprPtr> unnested;  // As in Project.

  std::optional<std::size_t> find(std::string_view name) const;
};

// Empty if a mistake leaves even the names of the columns unknown.
std::optional<SelectList> bind_select_list(const ast::Select& select, const Scope& scope,
                                           ExprBuilder& builder, const BindOptions& options);

}  // namespace penstock::sql
