#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "sinks/clickhouse/client.h"
#include "sinks/clickhouse/column_type.h"
#include "sinks/clickhouse/design.h"

namespace penstock::sinks::clickhouse {

struct Column {
  std::string name;
  std::string declared_type;
  ColumnType type;
  bool is_computed = false;
  bool is_in_sorting_key = false;
  bool is_in_partition_key = false;
};

// A table as the server has it.
struct Table {
  // Empty if there is none.
  static Result<std::optional<Table>> describe(const Client& client, const Design& design,
                                               std::stop_token stop);

  const Column* find(std::string_view name) const;
  // Fails if it cannot take the design's rows, or if FINAL would give the wrong ones.
  Result<> check(const Design& design) const;

  std::string uuid;
  std::string engine;  // With its arguments and clauses.
  std::string sorting_key;
  std::vector<Column> columns;
};

Result<> check_conversion(const arrow::Field& field, const ColumnType& type);

}  // namespace penstock::sinks::clickhouse
