#pragma once

// Postgres rounds or cuts some values to fit their column, and says nothing. Such values are found
// here, before they are sent.

#include <stop_token>

#include "base/error.h"
#include "sinks/postgres/client.h"
#include "sinks/postgres/rows/changes.h"
#include "sinks/postgres/rows/table.h"

namespace penstock::sinks::pg {

// Gives a limit to each column of an existing table that could change a value. Fails for one that
// would change them all.
Result<> find_limits(Connection& connection, Table& table, std::stop_token stop);

// Rejects a value beyond its column's limit. Of a delete, only the key counts.
Result<> check_limits(Changes changes, const Table& table);

// Has the sink opened again if a column's type is no longer the one that its limit came from.
Result<> check_types_unchanged(Connection& connection, const Table& table, std::stop_token stop);

}  // namespace penstock::sinks::pg
