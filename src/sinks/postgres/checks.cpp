#include <fmt/format.h>

#include "sinks/postgres/journal.h"
#include "sinks/postgres/opening.h"
#include "sinks/postgres/statements.h"

namespace penstock::sinks::pg {
namespace {

using postgres::Connection;
using postgres::Reply;

Result<> check_can_alter(Connection& connection, const Table& table,
                         const postgres::TableDescription& existing, std::stop_token stop) {
  const Reply owner = TRY(connection.execute(
      "SELECT pg_has_role(relowner, 'USAGE'), current_user FROM pg_catalog.pg_class WHERE oid = $1",
      {existing.oid}, stop));
  if (owner.boolean(0, 0)) return {};
  return fail(fmt::format("the role {} does not own the table {}, so it cannot add columns",
                          postgres::quote_name(owner.text(0, 1)), table.name.quoted()),
              table.additions(existing));
}

// A serial column that the sink leaves to its default draws on a sequence with rights of its own.
Result<> check_sequences(Connection& connection, const Table& table, std::stop_token stop) {
  std::vector<std::string_view> written;
  written.reserve(table.columns.size());
  for (const Table::Column& column : table.columns) written.emplace_back(column.name);
  const Reply lacking = TRY(connection.execute(
      R"(
      SELECT current_user, string_agg(DISTINCT s.oid::regclass::text, ', ')
      FROM pg_catalog.pg_attrdef d
      JOIN pg_catalog.pg_attribute a ON a.attrelid = d.adrelid AND a.attnum = d.adnum
      JOIN pg_catalog.pg_depend p ON p.classid = d.tableoid AND p.objid = d.oid
      JOIN pg_catalog.pg_class s ON p.refclassid = s.tableoid AND p.refobjid = s.oid
      WHERE d.adrelid = $1 AND a.attname <> ALL ($2)
        AND CASE s.relkind WHEN 'S' THEN NOT has_sequence_privilege(s.oid, 'USAGE, UPDATE') END)",
      {table.oid, postgres::ArrayParameter::of_texts(written)}, stop));
  if (lacking.text(0, 1).empty()) return {};
  const std::string role = postgres::quote_name(lacking.text(0, 0));
  return fail(
      fmt::format("the role {} lacks rights on a sequence of {}", role, table.name.quoted()),
      fmt::format("GRANT USAGE ON SEQUENCE {} TO {};", lacking.text(0, 1), role));
}

Result<> check_table(Connection& connection, const Request& request,
                     postgres::TableDescription existing, std::stop_token stop) {
  const bool grows = request.adds_columns && !request.table.additions(existing).empty();
  if (grows) {
    TRY(check_can_alter(connection, request.table, existing, stop));
    for (const Table::Column& column : request.table.columns) {
      if (existing.find(column.name) == nullptr) existing.columns.push_back({column.name});
    }
  }
  const Table table = TRY(fit_to_existing(request.table, request.upstream_key, existing));

  std::vector<std::string> privileges{"INSERT"};
  if (table.can_undo) privileges = {"SELECT", "INSERT", "DELETE"};
  if (table.rule.updates) privileges.emplace_back("UPDATE");
  TRY(postgres::check_table_privileges(connection, table.name, privileges, stop));
  TRY(check_sequences(connection, table, stop));
  if (grows) return {};

  // Planning the statement shows whether Postgres can convert and compare each column.
  const Incoming none(table.columns, {});
  const std::string statement =
      table.key.empty() ? insert_statement(table, none) : upsert_statement(table, table.rule, none);
  TRY(during(connection.execute("EXPLAIN " + statement, none.parameters(), stop),
             [&] { return fmt::format("the table {}", table.name.quoted()); }));
  return {};
}

// Says whether the table exists.
Result<bool> check_own_table(Connection& connection, const postgres::TableName& name,
                             const std::vector<std::string>& privileges, std::stop_token stop) {
  const bool exists = TRY(postgres::describe(connection, name, stop)).has_value();
  TRY(exists ? postgres::check_table_privileges(connection, name, privileges, stop)
             : postgres::check_can_create(connection, name, stop));
  return exists;
}

}  // namespace

Result<> check_sink(const Request& request, const Destination& destination, std::stop_token stop) {
  Connection connection(destination.target);
  const postgres::TableName& name = request.table.name;
  if (const auto existing = TRY(postgres::describe(connection, name, stop))) {
    TRY(check_table(connection, request, *existing, stop));
  } else {
    TRY(postgres::check_can_create(connection, name, stop));
  }

  if (TRY(check_own_table(connection, destination.positions.table(),
                          {"SELECT", "INSERT", "UPDATE", "DELETE"}, stop))) {
    TRY(destination.positions.check_version(connection, stop));
  }
  const std::vector<std::string> privileges{"SELECT", "INSERT", "DELETE"};
  TRY(check_own_table(connection, Journal::table_in(name.schema), privileges, stop));
  if (destination.keeps_dead_letters) {
    TRY(check_own_table(connection, destination.dead_letters.table(), privileges, stop));
  }
  return {};
}

}  // namespace penstock::sinks::pg
