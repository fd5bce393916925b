#pragma once

#include <memory>

#include "base/log.h"
#include "sinks/postgres/applier.h"
#include "sinks/postgres/rows/table.h"
#include "sinks/postgres/writer_scope.h"

namespace penstock::sinks::pg {

// Inserts, replaces or deletes one row of the table for each change.
std::unique_ptr<Applier> make_row_applier(const Table& table, WriterScope scope, Log log);

}  // namespace penstock::sinks::pg
