#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "postgres/binary_format.h"
#include "postgres/catalog.h"

namespace penstock::sinks::pg {

enum class OnConflict : std::uint8_t { kUpdate, kNothing };

// A sink's table, and the statements that write to it.
struct Table {
  struct Column {
    std::string name;
    int input_index;  // Among the columns of the rows.
    postgres::ColumnType type;
  };

  postgres::TableName name;
  std::vector<Column> columns;
  std::vector<std::string> key;  // Empty: plain inserts.
  OnConflict on_conflict = OnConflict::kUpdate;
  // False for a table that its user gave other types. Rows then go through INSERT, which converts.
  bool same_types = true;
  bool accepts_copy = true;
  std::vector<std::string> rounded;  // Columns of exact numbers that it holds as floating point.

  // Every column but `_gs_op`.
  static std::vector<Column> columns_of(const arrow::Schema& schema);
  std::vector<Column> key_columns() const;

  // What goes between the brackets of CREATE TABLE.
  std::string definition() const;
  std::string copy_statement() const;
  // Takes an array for each column. With a key, it upserts and selects whether any key existed.
  std::string insert_statement() const;
  // Takes an array for each key column.
  std::string delete_statement() const;
};

// Adapts `wanted` to the table of that name that exists, or says how to make that table fit.
Result<Table> fit_to_existing(Table wanted, const std::vector<std::string>& upstream_key,
                              const postgres::TableDescription& existing);

}  // namespace penstock::sinks::pg
