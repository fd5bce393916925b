#pragma once

#include <string>
#include <vector>

#include "base/diagnostics.h"
#include "connector/transform.h"
#include "engine/plan/graph.h"
#include "lookup/check_function.h"

namespace penstock::engine {

// A call of dynamic_table_check in a node. Its span is in the pipeline file.
struct CheckUse {
  std::string node;
  lookup::Check check;
};

struct TableUse {
  std::string name;
  Span span;
  std::string place;  // As lookup::place_of gives it.
};

// Refuses the uses of self-populated tables whose results would depend on timing. `graph` has the
// checks already.
void enforce_table_rules(const Graph& graph, const lookup::Tables& tables,
                         const std::vector<TableUse>& declared, const std::vector<CheckUse>& checks,
                         Diagnostics& diagnostics);

// Reports a query that does not give the table's key and then its columns.
void check_filling(const lookup::DynamicTable& table, const SqlText& filling,
                   Diagnostics& diagnostics);

}  // namespace penstock::engine
