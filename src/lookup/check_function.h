#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "lookup/dynamic_table.h"
#include "lookup/listing.h"
#include "sql/function.h"
#include "sql/query.h"

namespace penstock::lookup {

using Tables = std::map<std::string, std::shared_ptr<DynamicTable>, std::less<>>;  // By node name.

// The SQL function dynamic_table_check, over these tables.
sql::Function check_function(Tables tables);

// The view that the checks of one batch share; null until one of them needs it.
std::unique_ptr<TableSnapshot>& view_in(sql::EvalContext& context, const DynamicTable& table);

// When the rows of one batch existed.
Moment& moment_of(sql::EvalContext& context);

// Makes the checks of one batch count only the listed keys.
void limit_checks(sql::EvalContext& context, const DynamicTable& table, const Listing& listing);

// Null unless it is a call of dynamic_table_check.
const DynamicTable* table_checked_by(const sql::Expr& call);

// A call of dynamic_table_check.
struct Check {
  std::string table;
  Span span;  // In the query's text.
  bool negated = false;
  bool filters = false;
  bool is_required = false;      // See sql::CallSite.
  std::set<std::string> inputs;  // The nodes whose rows it checks.
};

std::vector<Check> checks_in(const sql::Query& query);

}  // namespace penstock::lookup
