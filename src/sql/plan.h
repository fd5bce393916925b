#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "sql/expr.h"
#include "sql/query.h"

namespace penstock::sql {

// A step's place in Plan::steps.
using StepId = std::size_t;

struct Scan {
  std::string table;  // The catalog's name.
};

// The input of a SELECT with no FROM.
struct OneRow {};

struct Project {
  StepId input = 0;
  ExprPtr filter;  // Null if every row passes.
  // Lists that are unnested after the filter. For `columns`, their elements follow the input's
  // columns.
  std::vector<ExprPtr> unnested;
  std::vector<ExprPtr> columns;
  std::vector<bool> projected_inputs;  // Which of the input's columns `columns` read.
};

// Its inputs have the same column types.
struct Union {
  std::vector<StepId> inputs;
};

struct Step {
  std::variant<Scan, OneRow, Project, Union> action;
  std::shared_ptr<arrow::Schema> schema;
  ColumnAliases column_aliases;
  bool needed = false;  // False for a WITH query that nothing reads.
  // For each column. One that nothing reads is not evaluated, and its type in `schema` is NULL.
  std::vector<bool> read;
};

// Each step reads only earlier ones, and the last gives the result. Being flat, a plan is run
// without recursion, and a WITH query that is read twice is evaluated once.
struct Plan {
  std::vector<Step> steps;
};

}  // namespace penstock::sql
