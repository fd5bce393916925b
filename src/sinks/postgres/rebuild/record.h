#pragma once

// `_penstock_rebuilds` has a row for each shadow table, which stays with it through the swap. It
// says under which definition the table was filled, and which may never write to it.

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "sinks/postgres/setup/sink_setup.h"

namespace penstock::sinks::pg {

struct RebuildRecord {
  std::string recipe;  // A digest of all that decides the shadow table's shape and rows.
  std::string definition;
  std::vector<std::string> retired;  // As in `Request::identities`.
  std::int64_t copy_id = 0;          // Of the process that swapped it in.
};

// A digest of what feeds the sink, and of the settings that decide which of those rows stay.
std::string definition_of(const Request& request);

// Among the retired, it stands for the request's lineage with that extent only.
std::string identity_under(const Request& request, std::string_view extent);

Result<std::optional<RebuildRecord>> read_record(Connection& connection, const TableName& table,
                                                 std::stop_token stop);
// Within a transaction. It also removes the records of tables that are gone.
Result<> store_record(Connection& connection, const TableName& table, const RebuildRecord& record,
                      std::stop_token stop);

// Fails if a rebuild has replaced the table that this definition wrote, or if the table is a
// shadow that is not, or no longer, for this definition.
Result<> check_may_write(Connection& connection, const Request& request, std::stop_token stop);
std::unexpected<Error> rebuild_was_ended();

}  // namespace penstock::sinks::pg
