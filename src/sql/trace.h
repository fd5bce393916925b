#pragma once

// Follows one source's rows through queries, to learn which of them can reach a query's output.

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "sql/condition.h"
#include "sql/function.h"
#include "sql/query.h"

namespace penstock::sql {

class Tracer {
 public:
  // For a call that checks its last argument against a table, that table's name.
  using TableOf = std::function<std::optional<std::string>(const Expr&)>;

  Tracer(const std::string& source, const arrow::Schema& schema, std::vector<SearchColumn> columns,
         std::string_view unit_column, TableOf table_of);
  ~Tracer();

  // Gives `name` to the query's output, which later queries may read. It may be an input's name.
  void add(const std::string& name, const Query& query);
  // What holds for each of the source's rows from which a row of that name is made.
  Condition condition_of(const std::string& name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace penstock::sql
