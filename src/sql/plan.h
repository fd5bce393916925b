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
  std::vector<ExprPtr> columns;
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
};

// Each step reads only earlier ones, and the last gives the result. Being flat, a plan is run
// without recursion, and a WITH query that is read twice is evaluated once.
struct Plan {
  std::vector<Step> steps;
};

}  // namespace penstock::sql
