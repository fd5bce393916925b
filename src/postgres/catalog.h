#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostics.h"
#include "base/error.h"
#include "postgres/connection.h"

namespace penstock::postgres {

// Postgres silently cuts longer names, which could merge two tables or columns.
inline constexpr std::size_t kMaxNameBytes = 63;
inline constexpr std::string_view kOwnTablePrefix = "_penstock_";
// A CHECK constraint that stands in for a primary key on its column, until that is built.
inline constexpr std::string_view kPendingKey = "_penstock_pending_key";

std::string quote_name(std::string_view name);
std::string quote_names(const std::vector<std::string>& names);  // Joined by commas.
std::string quote_literal(std::string_view text);

// Reports a name that Postgres would cut or refuse, or that is reserved for Penstock's tables.
void check_name(std::string_view name, Span span, Diagnostics& diagnostics);

struct TableName {
  std::string schema;
  std::string table;

  std::string quoted() const { return quote_name(schema) + "." + quote_name(table); }
};

struct TableDescription {
  struct Column {
    std::string name;
    TypeOid type;
    std::string type_name;
    // For a cast that gives the value as it would be stored, but never cuts text short.
    std::string cast_name;
    std::string collate;  // A COLLATE clause, or nothing for a type that has none.
    bool generated = false;
    std::int64_t number = 0;    // It outlasts a change of name.
    TypeOid base_type = 0;      // For a domain, the type under it.
    bool deterministic = true;  // Its collation takes no two texts for equal.
  };

  std::int64_t oid = 0;
  bool accepts_copy = true;  // A view, a rule or row-level security does not.
  bool is_table = true;      // Not a view or a foreign table.
  std::vector<Column> columns;
  std::vector<std::vector<std::string>> unique_keys;  // Those that ON CONFLICT can use,
  bool key_is_pending = false;                        // one of them only once it is built.
  // At any level, or as a hypertable of TimescaleDB. An expression has an empty name.
  std::vector<std::string> partitioned_by;

  const Column* find(std::string_view name) const;
  bool has_unique_key(std::vector<std::string> key) const;
};

Result<bool> exists(Connection& connection, const TableName& name, std::stop_token stop);
// Empty if there is no such table or view.
Result<std::optional<TableDescription>> describe(Connection& connection, const TableName& name,
                                                 std::stop_token stop);

// What a table's kPendingKey stands in for.
struct OwedKey {
  std::string column;
  std::string index;  // A unique one on that column, if there is one by now.
  bool has_primary_key = false;
};
Result<std::optional<OwedKey>> owed_key(Connection& connection, const TableName& name,
                                        std::stop_token stop);

Result<std::vector<TableDescription::Column>> describe_columns(Connection& connection,
                                                               std::int64_t table_oid,
                                                               std::stop_token stop);

// Until the current transaction ends, keeps other Penstock processes from changing the schema's
// objects or taking over its sinks.
Result<> lock_schema(Connection& connection, const std::string& schema, std::stop_token stop);

// Within a transaction: creates the table, and its schema, unless they exist, and records in
// `_penstock_tables` that Penstock made it. No DDL runs otherwise. True if it created the table.
Result<bool> ensure_table(Connection& connection, const TableName& name,
                          std::string_view definition, std::string_view purpose,
                          std::stop_token stop);
// The purpose for which Penstock made the table. Empty if it did not, or the role cannot tell.
Result<std::string> created_for(Connection& connection, const TableName& name,
                                std::stop_token stop);

// Fails, with the GRANT to run, unless the role could create the table.
Result<> check_can_create(Connection& connection, const TableName& name, std::stop_token stop);

// Fails, with the GRANT to run, unless the role has each of the privileges on the table.
Result<> check_privileges(Connection& connection, const TableName& name,
                          const std::vector<std::string>& privileges, std::stop_token stop);

// The same, where a grant on only some of the columns does not do.
Result<> check_table_privileges(Connection& connection, const TableName& name,
                                const std::vector<std::string>& privileges, std::stop_token stop);

}  // namespace penstock::postgres
