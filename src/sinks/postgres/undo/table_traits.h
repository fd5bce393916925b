#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "sinks/postgres/client.h"
#include "sinks/postgres/rows/table.h"
#include "sinks/postgres/undo/trigger.h"

namespace penstock::sinks::pg {

// What keeps Penstock from working out for itself which rows a table held between two blocks, or
// from going there at once.
struct TableTraits {
  bool has_triggers = false;    // Of any kind.
  std::vector<Trigger> before;  // The BEFORE row triggers.
  bool second_index = false;  // Another unique index or an exclusion constraint ties rows together.
  std::string rule;           // One that rewrites the sink's statements.

  bool edits_rows() const;
};

// Asked anew each time, since the table's user may add triggers and indexes at any time.
Result<TableTraits> traits_of(Connection& connection, const Table& table, std::stop_token stop);

// Fails if rows that are written now could not be undone.
Result<> check_can_undo(const Table& table, const TableTraits& traits);
std::unexpected<Error> cannot_undo(const Table& table, std::string_view reason,
                                   std::string_view remedy);

// The statements that turn off the triggers that may edit rows, and on again. Empty if there are
// none, or the role may not.
struct TriggerSwitch {
  std::string off;
  std::string on;
};
Result<TriggerSwitch> switch_for(Connection& connection, const Table& table,
                                 const TableTraits& traits, std::stop_token stop);

}  // namespace penstock::sinks::pg
