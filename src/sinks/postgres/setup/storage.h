#pragma once

// TRUNCATE gives a table a new file, and so do VACUUM FULL and some kinds of ALTER TABLE, which
// keep its rows. A position notes the file. Once that has changed, the sink goes on only if the
// table still has a row from before. Statistics cannot tell, since ANALYZE overwrites them.

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

#include "sinks/postgres/client.h"

namespace penstock::sinks::pg {

// The name of the note among a position's definitions.
inline constexpr const char* kStorageNote = "storage";

// The defaults are those of a table that does not exist.
struct Storage {
  std::int64_t oid = 0;
  bool sees_all_rows = true;  // False if the role may only insert, or has row-level security.
  bool is_empty = true;       // False if the role cannot tell.
  std::string emptying;       // The statements after which the table is filled again.
  std::int64_t relation = 0;  // The table, or its oldest partition.
  std::int64_t file = 0;      // Zero for a view.
  std::string note;
  bool had_rows = false;       // By its positions.
  bool was_truncated = false;  // Since a position in it was stored. It is then empty.
  // If only the user can say whether rows are missing. It stops a sink that does not start over.
  std::optional<Error> doubt;
  std::string doubted_note;  // Of the position since which no row is known to be left.
};

// A doubt may take a scan of the whole table, so that of the `last` inspection is not sought again.
Result<Storage> inspect_storage(Connection& connection, const TableName& table,
                                const TableName& positions, const Storage& last,
                                std::stop_token stop);

}  // namespace penstock::sinks::pg
