#pragma once

#include <stop_token>

#include "postgres/connection.h"
#include "sinks/postgres/table.h"

namespace penstock::sinks::pg {

// What keeps Penstock from working out for itself which rows a table with a key held between two
// blocks, or from going there at once.
struct Quirks {
  bool edits_rows = false;    // A trigger may change or skip them.
  bool merges_keys = false;   // Keys that differ here may be one key there.
  bool second_index = false;  // Another unique index or an exclusion constraint ties rows together.

  bool any() const { return edits_rows || merges_keys || second_index; }
};

// Asked anew each time, since the table's user may add triggers and indexes at any time.
Result<Quirks> quirks_of(postgres::Connection& connection, const Table& table,
                         std::stop_token stop);

}  // namespace penstock::sinks::pg
