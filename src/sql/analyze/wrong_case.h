#pragma once

#include <map>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/diagnostics.h"
#include "sql/expr.h"
#include "sql/query.h"

namespace penstock::sql {

// Finds constants that no row can match, because they have capitals and the text that they are
// compared with never has. A whole address is not one, as it is equal in any case.
class WrongCaseFinder {
 public:
  // What is known of a value in every row.
  struct Fact {
    bool is_lower_case = false;      // It is taken from text that has no capitals.
    const Expr* constant = nullptr;  // Points into a query that was added.
  };

  // A table none of whose text has capitals.
  void add_lower_case_table(const std::string& name, const arrow::Schema& schema);
  // Gives `name` to the query's output, and returns its constants of that kind in order of place.
  std::vector<Located<std::string>> add(const std::string& name, const Query& query);

 private:
  std::map<std::string, std::vector<Fact>> tables_;  // A fact for each column.
};

}  // namespace penstock::sql
