#pragma once

// What checking and opening a `postgres_aggregate` sink adds to that of a `postgres` sink.

#include <map>
#include <stop_token>
#include <string>

#include "sinks/postgres/destination.h"

namespace penstock::sinks::pg::aggregate {

// Before the table is fitted or created. `existing` is null if there is none.
Result<> check_can_hold(Connection& connection, const Destination& to, const Table& wanted,
                        const postgres::TableDescription* existing, std::stop_token stop);

// The spec by which the table of `to`, which is fitted and inspected, goes on. Fails if it has
// totals that this sink cannot continue.
Result<Spec> fit_spec(Connection& connection, Spec wanted, const Destination& to, bool starts_over,
                      std::stop_token stop);

// Within the transaction that takes over, and before it does: sets `to.aggregate`, and makes
// Penstock's own tables.
Result<> open_totals(Connection& connection, const Spec& wanted, Destination& to, bool starts_over,
                     std::stop_token stop);

Result<> rename_sources(Connection& connection, const Destination& to,
                        const std::map<std::string, std::string>& names, std::stop_token stop);

}  // namespace penstock::sinks::pg::aggregate
