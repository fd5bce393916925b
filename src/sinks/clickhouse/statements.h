#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "sinks/clickhouse/design.h"
#include "sinks/clickhouse/table.h"
#include "sinks/outbox/receiver.h"

namespace penstock::sinks::clickhouse {

// What a chunk becomes. The deletes run first.
struct Statements {
  std::vector<std::string> deletes;
  std::string insert;  // Empty if there is nothing to insert.
  std::string data;
  bool has_json = false;
};

// `table` has passed its check.
Result<Statements> statements_for(const outbox::Chunk& chunk, const Design& design,
                                  const Table& table);

}  // namespace penstock::sinks::clickhouse
