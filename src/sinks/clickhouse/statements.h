#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "engine/relay/recipient.h"
#include "sinks/clickhouse/design.h"
#include "sinks/clickhouse/table.h"

namespace penstock::sinks::clickhouse {

// What a parcel becomes. The deletes run first.
struct Statements {
  std::vector<std::string> deletes;
  std::string insert;  // Empty if there is nothing to insert.
  std::string data;
  bool has_json = false;
};

// `table` has passed its check.
Result<Statements> statements_for(const engine::relay::Parcel& parcel, const Design& design,
                                  const Table& table);

}  // namespace penstock::sinks::clickhouse
