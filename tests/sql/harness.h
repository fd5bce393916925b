#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sql/query.h"
#include "sql/registry.h"

namespace penstock::sql {

// Tables, and the means to query them. Beside the built-in functions it has u256('digits'),
// i256('digits') and word(integer).
class Harness {
 public:
  Harness();
  // All but dynamic_table_check, which has tests of its own.
  static FunctionRegistry product_functions(bool named_params);

  // Row n, counting from 1, is at position n:0 of the stream "s".
  void add_table(const std::string& name, const std::vector<std::string>& column_names,
                 const arrow::ArrayVector& columns);

  // A failure has a line for each mistake, as "`marked text`: message; hint".
  Result<Query> bind(std::string_view sql) const;
  Result<Batch> run(std::string_view sql) const;
  // The one-row array that a constant expression gives.
  ArrayPtr value_of(std::string_view expression) const;

  Catalog catalog;
  Inputs inputs;
  FunctionRegistry functions = product_functions(/*named_params=*/true);
};

// A line for each row: its values as JSON, with ", " between them.
std::vector<std::string> lines_of(const Batch& batch);

}  // namespace penstock::sql
