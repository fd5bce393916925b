#pragma once

// Finds what the user has done to a table since its backfills were last brought up to date.

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "lookup/backfill/records.h"
#include "lookup/postgres/key_search.h"
#include "lookup/store.h"

namespace penstock::lookup::pg {

// How a key stands in the table. One that the pipeline's own query found is not present here.
struct Edit {
  std::string key;
  bool is_present = false;
  std::optional<std::int64_t> from;  // By `backfill_from_column`.
};

// One for each of the keys.
Result<std::vector<Edit>> look_up_edits(postgres::Connection& connection, const Records& records,
                                        const KeySearch& search, Keys keys, std::stop_token stop);

// At most `most` of the keys that differ from their rows in `_penstock_backfills`. It reads both
// tables whole.
Result<std::vector<Edit>> find_edits(postgres::Connection& connection, const Records& records,
                                     std::size_t most, std::stop_token stop);

// It changes whenever `find_edits` may have news, and costs a tenth as much.
Result<std::string> checksum_of_edits(postgres::Connection& connection, const Records& records,
                                      std::stop_token stop);

}  // namespace penstock::lookup::pg
