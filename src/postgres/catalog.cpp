#include "postgres/catalog.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace penstock::postgres {
namespace {

constexpr std::int64_t kRegistryFormatVersion = 1;
constexpr std::string_view kRegistryDefinition = R"(
    table_name text PRIMARY KEY,
    format_version integer NOT NULL,
    table_oid regclass NOT NULL,
    purpose text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now())";

// Reads the catalog rather than casting to regclass, which needs rights on the schema.
constexpr std::string_view kTableOid = R"(
    SELECT c.oid, NOT c.relhasrules AND NOT row_security_active(c.oid) AS accepts_copy,
           c.relkind IN ('r', 'p') AS is_table
    FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = $1 AND c.relname = $2)";

std::string quoted_with(char quote, std::string_view text) {
  std::string quoted(1, quote);
  for (const char c : text) quoted.append(c == quote ? 2 : 1, c);
  return quoted += quote;
}

TableName registry_beside(const TableName& name) {
  return {name.schema, fmt::format("{}tables", kOwnTablePrefix)};
}

Result<bool> create_if_missing(Connection& connection, const TableName& name,
                               std::string_view definition, std::stop_token stop) {
  if (TRY(exists(connection, name, stop))) return false;
  TRY(check_can_create(connection, name, stop));
  const Reply schemas = TRY(connection.execute(
      "SELECT FROM pg_catalog.pg_namespace WHERE nspname = $1", {name.schema}, stop));
  if (schemas.size() == 0) {
    TRY(connection.execute("CREATE SCHEMA " + quote_name(name.schema), {}, stop));
  }
  TRY(connection.execute(fmt::format("CREATE TABLE {} ({})", name.quoted(), definition), {}, stop));
  return true;
}

Result<std::vector<std::string>> partitioning_columns(Connection& connection, const TableName& name,
                                                      std::int64_t oid, std::stop_token stop) {
  std::string query = R"(
      WITH RECURSIVE part (oid) AS (
          SELECT $1::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits, part WHERE inhparent = oid)
      SELECT DISTINCT attname FROM part JOIN pg_catalog.pg_partitioned_table ON partrelid = oid
      CROSS JOIN unnest(partattrs) AS number
      LEFT JOIN pg_catalog.pg_attribute ON attrelid = oid AND attnum = number)";
  std::vector<Parameter> parameters{oid};
  if (TRY(exists(connection, {"timescaledb_information", "dimensions"}, stop))) {
    query += R"(
      UNION SELECT column_name FROM timescaledb_information.dimensions
      WHERE hypertable_schema = $2 AND hypertable_name = $3)";
    parameters.insert(parameters.end(), {name.schema, name.table});
  }
  const Reply found = TRY(connection.execute(query + " ORDER BY 1", parameters, stop));
  std::vector<std::string> columns;
  columns.reserve(found.size());
  for (int row = 0; row < found.size(); ++row) columns.emplace_back(found.text(row, 0));
  return columns;
}

Result<> check_rights(Connection& connection, const TableName& name,
                      const std::vector<std::string>& privileges, std::string_view test,
                      std::stop_token stop) {
  const Reply rights = TRY(connection.execute(
      fmt::format(R"(
          SELECT current_user, has_schema_privilege($1::text, 'USAGE'), string_agg(wanted, ', ') FILTER (
              WHERE NOT CASE wanted WHEN 'DELETE' THEN has_table_privilege(t.oid, wanted)
                                    ELSE {}(t.oid, wanted) END)
          FROM ({}) t, unnest($3::text[]) wanted)",
                  test, kTableOid),
      {name.schema, name.table, fmt::format("{{{}}}", fmt::join(privileges, ","))}, stop));
  const std::string role = quote_name(rights.text(0, 0));
  std::vector<std::string> grants;
  if (!rights.boolean(0, 1)) {
    grants.push_back(fmt::format("GRANT USAGE ON SCHEMA {} TO {};", quote_name(name.schema), role));
  }
  if (!rights.text(0, 2).empty()) {
    grants.push_back(fmt::format("GRANT {} ON {} TO {};", rights.text(0, 2), name.quoted(), role));
  }
  if (grants.empty()) return {};
  return fail(fmt::format("the role {} lacks rights on the table {}", role, name.quoted()),
              fmt::format("{}", fmt::join(grants, " ")));
}

}  // namespace

std::string quote_name(std::string_view name) { return quoted_with('"', name); }

std::string quote_literal(std::string_view text) { return quoted_with('\'', text); }

std::string quote_names(const std::vector<std::string>& names) {
  std::string list;
  for (const auto& name : names) list += (list.empty() ? "" : ", ") + quote_name(name);
  return list;
}

void check_name(std::string_view name, Span span, Diagnostics& diagnostics) {
  if (name.size() > kMaxNameBytes) {
    diagnostics.error(
        span, fmt::format("the name '{}' is too long for Postgres", name),
        fmt::format("shorten it to {} bytes; name a computed column with AS", kMaxNameBytes));
  } else if (name.contains('\0')) {
    diagnostics.error(span, "a name in Postgres cannot hold a NUL character", "remove it");
  } else if (name.starts_with(kOwnTablePrefix)) {
    diagnostics.error(span, fmt::format("names that begin with '{}' are reserved", kOwnTablePrefix),
                      "choose another name");
  }
}

const TableDescription::Column* TableDescription::find(std::string_view name) const {
  const auto found = std::ranges::find(columns, name, &Column::name);
  return found == columns.end() ? nullptr : &*found;
}

bool TableDescription::has_unique_key(std::vector<std::string> key) const {
  std::ranges::sort(key);
  return std::ranges::contains(unique_keys, key);
}

Result<bool> exists(Connection& connection, const TableName& name, std::stop_token stop) {
  return TRY(connection.execute(std::string(kTableOid), {name.schema, name.table}, stop)).size() >
         0;
}

Result<std::optional<TableDescription>> describe(Connection& connection, const TableName& name,
                                                 std::stop_token stop) {
  const Reply found =
      TRY(connection.execute(std::string(kTableOid), {name.schema, name.table}, stop));
  if (found.size() == 0) return std::nullopt;
  const std::int64_t oid = found.integer(0, 0);

  TableDescription table{
      .oid = oid, .accepts_copy = found.boolean(0, 1), .is_table = found.boolean(0, 2)};
  table.columns = TRY(describe_columns(connection, oid, stop));
  table.partitioned_by = TRY(partitioning_columns(connection, name, oid, stop));

  const Reply indexed = TRY(connection.execute(R"(
      SELECT i.indexrelid, a.attname
      FROM pg_catalog.pg_index i JOIN pg_catalog.pg_attribute a
        ON a.attrelid = i.indrelid AND a.attnum = ANY (i.indkey[0:i.indnkeyatts - 1])
      WHERE i.indrelid = $1 AND i.indisunique AND i.indisvalid AND i.indimmediate
        AND i.indpred IS NULL AND i.indexprs IS NULL)",
                                               {oid}, stop));
  std::map<std::int64_t, std::vector<std::string>> keys;
  for (int row = 0; row < indexed.size(); ++row) {
    keys[indexed.integer(row, 0)].emplace_back(indexed.text(row, 1));
  }
  if (const auto owed = TRY(owed_key(connection, name, stop))) {
    table.key_is_pending = true;
    keys[0] = {owed->column};
  }
  for (auto& [index, key] : keys) {
    std::ranges::sort(key);
    table.unique_keys.push_back(std::move(key));
  }
  return table;
}

Result<std::optional<OwedKey>> owed_key(Connection& connection, const TableName& name,
                                        std::stop_token stop) {
  const Reply found =
      TRY(connection.execute(fmt::format(R"(
      SELECT attname,
             (SELECT min(relname) FROM pg_catalog.pg_index JOIN pg_catalog.pg_class i ON i.oid = indexrelid
              WHERE indrelid = t.oid AND indisunique AND indisvalid AND indimmediate
                AND indpred IS NULL AND indnatts = 1 AND indkey[0] = attnum),
             EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = t.oid AND indisprimary)
      FROM ({}) t JOIN pg_catalog.pg_constraint ON conrelid = t.oid AND conname = $3
      JOIN pg_catalog.pg_attribute ON attrelid = t.oid AND attnum = conkey[1])",
                                         kTableOid),
                             {name.schema, name.table, std::string(kPendingKey)}, stop));
  if (found.size() == 0) return std::nullopt;
  return OwedKey{std::string(found.text(0, 0)), std::string(found.text(0, 1)), found.boolean(0, 2)};
}

Result<std::vector<TableDescription::Column>> describe_columns(Connection& connection,
                                                               std::int64_t table_oid,
                                                               std::stop_token stop) {
  // With the table as a parameter, Postgres would choose to plan this anew each time.
  const Reply found = TRY(connection.execute_recurring(fmt::format(R"(
      SELECT attname, atttypid, pg_catalog.format_type(atttypid, atttypmod),
             pg_catalog.format_type(atttypid,
                                    CASE WHEN typcategory IN ('S', 'V') THEN -1 ELSE atttypmod END),
             ' COLLATE ' || nullif(attcollation, 0)::regcollation::text, attgenerated <> '',
             attnum, coalesce(nullif(typbasetype, 0), atttypid),
             NOT EXISTS (SELECT FROM pg_catalog.pg_collation c
                         WHERE c.oid = attcollation AND NOT collisdeterministic)
      FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid
      WHERE attrelid = {}::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)",
                                                                   table_oid),
                                                       {}, stop));
  std::vector<TableDescription::Column> columns;
  columns.reserve(found.size());
  for (int row = 0; row < found.size(); ++row) {
    columns.push_back({std::string(found.text(row, 0)), static_cast<TypeOid>(found.integer(row, 1)),
                       std::string(found.text(row, 2)), std::string(found.text(row, 3)),
                       std::string(found.text(row, 4)), found.boolean(row, 5),
                       found.integer(row, 6), static_cast<TypeOid>(found.integer(row, 7)),
                       found.boolean(row, 8)});
  }
  return columns;
}

Result<> lock_schema(Connection& connection, const std::string& schema, std::stop_token stop) {
  TRY(connection.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))",
                         {fmt::format("{}{}", kOwnTablePrefix, schema)}, stop));
  return {};
}

Result<bool> ensure_table(Connection& connection, const TableName& name,
                          std::string_view definition, std::string_view purpose,
                          std::stop_token stop) {
  TRY(lock_schema(connection, name.schema, stop));
  if (!TRY(create_if_missing(connection, name, definition, stop))) return false;
  const TableName registry = registry_beside(name);
  TRY(create_if_missing(connection, registry, kRegistryDefinition, stop));
  TRY(connection.execute(fmt::format(R"(
          INSERT INTO {} (table_name, format_version, table_oid, purpose)
          VALUES ($1, $2, $3::regclass, $4)
          ON CONFLICT (table_name) DO UPDATE SET format_version = $2, table_oid = $3::regclass,
                                                 purpose = $4, created_at = now())",
                                     registry.quoted()),
                         {name.table, kRegistryFormatVersion, name.quoted(), std::string(purpose)},
                         stop));
  return true;
}

Result<std::string> created_for(Connection& connection, const TableName& name,
                                std::stop_token stop) {
  const std::string registry = registry_beside(name).quoted();
  const Reply readable = TRY(connection.execute(
      "SELECT has_table_privilege(to_regclass($1), 'SELECT')", {registry}, stop));
  if (!readable.boolean(0, 0)) return "";
  const Reply found = TRY(connection.execute(
      fmt::format("SELECT min(purpose) FROM {} WHERE table_oid = to_regclass($1)", registry),
      {name.quoted()}, stop));
  return std::string(found.text(0, 0));
}

Result<> check_can_create(Connection& connection, const TableName& name, std::stop_token stop) {
  const Reply rights = TRY(connection.execute(R"(
      SELECT current_user, current_database(), n.oid IS NOT NULL,
             coalesce(has_schema_privilege(n.oid, 'CREATE') AND has_schema_privilege(n.oid, 'USAGE'),
                      has_database_privilege(current_database(), 'CREATE'))
      FROM (SELECT) one LEFT JOIN pg_catalog.pg_namespace n ON n.nspname = $1)",
                                              {name.schema}, stop));
  if (rights.boolean(0, 3)) {
    const TableName registry = registry_beside(name);
    if (!TRY(exists(connection, registry, stop))) return {};
    return check_privileges(connection, registry, {"SELECT", "INSERT", "UPDATE"}, stop);
  }
  const std::string role = quote_name(rights.text(0, 0));
  return fail(
      fmt::format("the role {} may not create the table {}", role, name.quoted()),
      rights.boolean(0, 2)
          ? fmt::format("GRANT USAGE, CREATE ON SCHEMA {} TO {};", quote_name(name.schema), role)
          : fmt::format("GRANT CREATE ON DATABASE {} TO {};", quote_name(rights.text(0, 1)), role));
}

Result<> check_privileges(Connection& connection, const TableName& name,
                          const std::vector<std::string>& privileges, std::stop_token stop) {
  // A grant on only some columns may be enough; the first write shows whether it is.
  return check_rights(connection, name, privileges, "has_any_column_privilege", stop);
}

Result<> check_table_privileges(Connection& connection, const TableName& name,
                                const std::vector<std::string>& privileges, std::stop_token stop) {
  return check_rights(connection, name, privileges, "has_table_privilege", stop);
}

}  // namespace penstock::postgres
