#pragma once

#include <stop_token>
#include <string_view>

#include "base/batch.h"
#include "base/log.h"
#include "sinks/postgres/client.h"
#include "sinks/postgres/rows/table.h"
#include "sinks/postgres/writer_scope.h"

namespace penstock::sinks::pg {

// Within a transaction that has kImageSettings: takes back what one writer has journalled of a
// stream after a position.
Result<> undo(Connection& connection, const Table& table, const WriterScope& scope,
              std::string_view stream, Position surviving, const Log& log, std::stop_token stop);

}  // namespace penstock::sinks::pg
