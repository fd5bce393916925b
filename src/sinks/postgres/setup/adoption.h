#pragma once

// A position belongs to the table itself, not to any name. Both functions follow
// `Positions::prepare`, within its transaction.

#include <cstdint>
#include <optional>
#include <stop_token>
#include <vector>

#include "sinks/postgres/destination.h"

namespace penstock::sinks::pg {

// Positions follow a table that was renamed, and are dropped if it was truncated or an empty one
// has replaced it. Returns the ids of the sinks whose positions were dropped.
Result<std::vector<std::int64_t>> follow_table(Connection& connection, const Destination& to,
                                               std::stop_token stop);

// Gives another sink's position this sink's names. Returns its id, or nothing if it has none.
Result<std::optional<std::int64_t>> take_position(Connection& connection, const Destination& to,
                                                  const connector::Adoption& adoption,
                                                  std::stop_token stop);

}  // namespace penstock::sinks::pg
