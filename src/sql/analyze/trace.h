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

#include "sql/analyze/condition.h"
#include "sql/function.h"
#include "sql/query.h"

namespace penstock::sql {

// From an event's name to the first topic of its logs. Events may share a name.
using EventTopics = std::multimap<std::string, std::string>;

class Tracer {
 public:
  // What is known of the functions that other layers add.
  struct Calls {
    // For a call that checks its last argument against a table, that table's name.
    std::function<std::optional<std::string>(const Expr&)> table_of;
    // For a call that decodes the log whose topics are its second argument, the events it knows.
    std::function<std::optional<EventTopics>(const Expr&)> events_of;
  };

  Tracer(const std::string& source, const arrow::Schema& schema, std::vector<SearchColumn> columns,
         std::string_view unit_column, Calls calls);
  ~Tracer();

  // Gives `name` to the query's output, which later queries may read. It may be an input's name.
  void add(const std::string& name, const Query& query);
  // The same for a step that may make anything of the rows of its inputs.
  void add_unknown(const std::string& name, const std::vector<std::string>& inputs);
  // What holds for each of the source's rows from which a row of that name is made.
  Condition condition_of(const std::string& name) const;
  // What holds for each of them for which a check of the table, in that query, finds a key.
  Condition condition_of_hits(const std::string& name, const std::string& table) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace penstock::sql
