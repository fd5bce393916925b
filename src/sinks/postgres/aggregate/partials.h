#pragma once

// Aggregates a commit's rows, before Postgres sees them.

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "connector/message.h"
#include "sinks/postgres/aggregate/spec.h"
#include "sinks/postgres/rows/statements.h"

namespace penstock::sinks::pg::aggregate {

// Each is the aggregate of some rows of one group.
struct Partials {
  // `k0`… for the groups, `v0`… for the measures, `first_at` and `last_at` if a measure needs
  // them, `source`, `unit` and `unit_index` of the last row, and `route`.
  Incoming columns;
  std::vector<Change> last_rows;
  // Each says with 't' or 'f' which of a group's values are NULL.
  std::set<std::string> null_patterns;
};

// Rejects an update or a delete.
Result<> check_are_inserts(Changes changes);

// One for each group's final rows, and one for each other block in which it has any. These two
// reject a row that cannot be counted.
Result<Partials> partials_by_block(const Spec& spec, Changes changes,
                                   const connector::Checkpoint& floor);
Result<Partials> partial_for_each(const Spec& spec, Changes changes);

// The aggregate table of these rows alone, which are of one batch, before its types round any.
Result<std::shared_ptr<arrow::RecordBatch>> totals_of(const Spec& spec, Changes changes);

}  // namespace penstock::sinks::pg::aggregate
