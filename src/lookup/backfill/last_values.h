#pragma once

// `_penstock_backfill_values`: what each key's further columns held when it was last seen. A key
// that is removed still counts for its blocks, whose rows a reorg or a new sink may need again.

#include <stop_token>
#include <string>
#include <vector>

#include "lookup/backfill/records.h"
#include "lookup/postgres/key_search.h"

namespace penstock::lookup::pg {

// Returns those of the keys that are in the table.
Result<std::vector<std::string>> remember_values(postgres::Connection& connection,
                                                 const Records& records, const KeySearch& search,
                                                 Keys keys, std::stop_token stop);
Result<> remember_all_values(postgres::Connection& connection, const Records& records,
                             std::stop_token stop);
Result<> recall_values(postgres::Connection& connection, const Records& records,
                       std::span<const std::string_view> keys, const TakeValues& take,
                       std::stop_token stop);

}  // namespace penstock::lookup::pg
