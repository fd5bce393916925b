#pragma once

#include <stop_token>
#include <string>

#include "base/log.h"
#include "lookup/postgres/key_search.h"
#include "lookup/postgres/settings.h"

namespace penstock::lookup::pg {

// Finds what makes the table unfit for these settings, changing nothing.
Result<> check_table(postgres::Connection& connection, const TableSettings& settings,
                     std::stop_token stop);

// These run within a transaction. True if the table was missing.
Result<bool> create_table(postgres::Connection& connection, const Layout& layout, const Log& log,
                          std::stop_token stop);
// Adds the triggers that the settings call for and the index that `search` lacks, where Penstock
// may.
Result<> equip_table(postgres::Connection& connection, const TableSettings& settings,
                     KeySearch& search, const Log& log, std::stop_token stop);

// A hint, if another table of the schema has nearly this one's name.
Result<std::string> suggest_table(postgres::Connection& connection, const Layout& layout,
                                  std::stop_token stop);

}  // namespace penstock::lookup::pg
