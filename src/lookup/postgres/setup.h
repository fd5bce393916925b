#pragma once

#include <stop_token>

#include "base/log.h"
#include "lookup/postgres/settings.h"

namespace penstock::lookup::pg {

// Finds what makes the table unfit for these settings, changing nothing. True if it exists.
Result<bool> check_table(postgres::Connection& connection, const TableSettings& settings,
                         std::stop_token stop);

// These run within a transaction.
Result<> create_table(postgres::Connection& connection, const Layout& layout, const Log& log,
                      std::stop_token stop);
// Adds the index and the triggers that the settings call for, where Penstock may.
Result<> equip_table(postgres::Connection& connection, const TableSettings& settings,
                     const Log& log, std::stop_token stop);

}  // namespace penstock::lookup::pg
