#pragma once

// TRUNCATE gives a table a new file, and so do VACUUM FULL and some kinds of ALTER TABLE, which
// keep its rows. A position notes the file, and Postgres's statistics tell the two apart.

#include <cstdint>
#include <stop_token>
#include <string>

#include "postgres/catalog.h"

namespace penstock::sinks::pg {

// The name of the note among a position's definitions.
inline constexpr const char* kStorageNote = "storage";

struct Storage {
  std::int64_t relation = 0;  // The table, or its oldest partition.
  std::int64_t file = 0;      // Zero for a view.
  std::string note;
  bool was_truncated = false;  // Since a position in it was stored. It is then empty.
};

// Fails if the table was truncated and has since been given rows, unless `starts_over`.
Result<Storage> inspect_storage(postgres::Connection& connection, const postgres::TableName& table,
                                std::int64_t oid, const postgres::TableName& positions,
                                bool starts_over, std::stop_token stop);

}  // namespace penstock::sinks::pg
