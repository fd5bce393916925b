#pragma once

// What becomes of rows in a sink's table, found out without writing them.

#include <memory>
#include <stop_token>

#include "connector/sink.h"
#include "sinks/postgres/setup/sink_setup.h"

namespace penstock::sinks::pg {

// What a new table would hold after these rows. They need no database.
Result<std::shared_ptr<arrow::RecordBatch>> preview_rows(const Table& table, const Batch& rows);
Result<std::shared_ptr<arrow::RecordBatch>> preview_totals(const aggregate::Spec& spec,
                                                           const Batch& rows);

// Looks for the rows by the table's key, or else by that of its input.
Result<connector::Arrival> look_for_rows(const Request& request, const postgres::Target& target,
                                         const Batch& rows, std::stop_token stop);

}  // namespace penstock::sinks::pg
