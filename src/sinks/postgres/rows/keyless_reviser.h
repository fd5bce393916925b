#pragma once

#include <stop_token>
#include <vector>

#include "base/log.h"
#include "connector/sink.h"
#include "sinks/postgres/positions.h"
#include "sinks/postgres/rows/changes.h"
#include "sinks/postgres/rows/table.h"
#include "sinks/postgres/writer_scope.h"

namespace penstock::sinks::pg {

// Corrects rows of a table without a key where they lie, so that the user's own columns stay.
struct KeylessReviser {
  const Table& table;
  const WriterScope& scope;
  const Log& log;
  bool has_looked_for_index = false;

  // Within the caller's transaction. Returns the rows that have none to replace.
  Result<std::vector<Change>> revise(Connection& connection, const connector::Revision& revision,
                                     WriterState& state, std::stop_token stop);
};

}  // namespace penstock::sinks::pg
