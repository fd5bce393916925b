#include <algorithm>

#include <fmt/format.h>

#include "sinks/postgres/aggregate/setup.h"
#include "sinks/postgres/rebuild/record.h"
#include "sinks/postgres/rows/limit.h"
#include "sinks/postgres/rows/statements.h"
#include "sinks/postgres/setup/sink_setup.h"
#include "sinks/postgres/undo/journal.h"
#include "sinks/postgres/undo/table_traits.h"

namespace penstock::sinks::pg {
namespace {

Result<> check_can_alter(Connection& connection, const Table& table,
                         const postgres::TableDescription& existing, std::stop_token stop) {
  const Reply owner = TRY(connection.execute(
      "SELECT pg_has_role(relowner, 'USAGE'), current_user FROM pg_catalog.pg_class WHERE oid = $1",
      {existing.oid}, stop));
  if (owner.boolean(0, 0)) return {};
  return fail(fmt::format("the role {} does not own the table {}, so it cannot add columns",
                          quote_name(owner.text(0, 1)), table.name.quoted()),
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
  const std::string role = quote_name(lacking.text(0, 0));
  return fail(
      fmt::format("the role {} lacks rights on a sequence of {}", role, table.name.quoted()),
      fmt::format("GRANT USAGE ON SEQUENCE {} TO {};", lacking.text(0, 1), role));
}

// A crash empties an unlogged table, after which the rows and the position disagree.
Result<> check_logged(Connection& connection, const TableName& name, std::int64_t oid,
                      std::stop_token stop) {
  const Reply unlogged = TRY(connection.execute(R"(
      WITH RECURSIVE holder (oid) AS (
          SELECT $1::oid UNION
          SELECT part FROM holder, LATERAL (
              SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = holder.oid UNION ALL
              SELECT d.refobjid FROM pg_catalog.pg_rewrite r
              JOIN pg_catalog.pg_depend d ON d.classid = r.tableoid AND d.objid = r.oid
              WHERE r.ev_class = holder.oid AND d.refclassid = 'pg_catalog.pg_class'::regclass
          ) AS parts (part))
      SELECT string_agg(format('ALTER TABLE %s.%I SET LOGGED;', relnamespace::regnamespace, relname),
                        ' ' ORDER BY oid)
      FROM holder JOIN pg_catalog.pg_class USING (oid) WHERE relkind = 'r' AND relpersistence = 'u')",
                                                {oid}, stop));
  if (unlogged.text(0, 0).empty()) return {};
  return fail(fmt::format("rows of {} are stored UNLOGGED, so a crash of Postgres would lose them",
                          name.quoted()),
              std::string(unlogged.text(0, 0)));
}

// Postgres deletes from a published table only if it can tell subscribers which row went.
Result<> check_replica_identity(Connection& connection, const Table& table, std::stop_token stop) {
  const Reply lacking = TRY(connection.execute(R"(
      WITH part (oid) AS (SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid))
      SELECT string_agg(format('ALTER TABLE %s.%I REPLICA IDENTITY FULL;',
                               relnamespace::regnamespace, relname), ' ' ORDER BY oid)
      FROM part JOIN pg_catalog.pg_class c USING (oid)
      WHERE relkind = 'r' AND relreplident <> 'f' AND NOT EXISTS (
          SELECT FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indimmediate
            AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)
        AND EXISTS (
          SELECT FROM pg_catalog.pg_publication p, pg_get_publication_tables(pubname::text) t
          WHERE pubdelete AND (t.relid = c.oid OR t.relid IN (SELECT pg_partition_ancestors(c.oid)))))",
                                               {table.oid}, stop));
  if (lacking.text(0, 0).empty()) return {};
  return fail(fmt::format("{} is published and has no replica identity, so orphaned rows could not "
                          "be deleted",
                          table.name.quoted()),
              std::string(lacking.text(0, 0)));
}

// Planning a statement shows whether Postgres can convert and compare each column.
Result<> plan_write(Connection& connection, const Table& table, std::stop_token stop) {
  const Incoming none(table.columns, {});
  const std::string statement = table.key.empty() || table.key_is_pending
                                    ? insert_statement(table, none)
                                    : upsert_statement(table, table.rule, none);
  TRY(connection.execute("EXPLAIN " + statement, none.parameters(), stop));
  return {};
}

Result<> check_conversions(Connection& connection, const Table& table, std::stop_token stop) {
  constexpr std::string_view kTypeMismatch = "42804";
  for (const Table::Column& column : table.columns) {
    if (column.type.can_copy_into(column.stored.type)) continue;
    const auto planned = plan_write(connection, {.name = table.name, .columns = {column}}, stop);
    if (!planned && planned.error().code == kTypeMismatch) return table.never_holds(column);
  }
  return during(plan_write(connection, table, stop),
                [&] { return fmt::format("the table {}", table.name.quoted()); });
}

Result<Table> check_table(Connection& connection, const Request& request,
                          postgres::TableDescription existing, std::stop_token stop) {
  TRY(check_logged(connection, request.table.name, existing.oid, stop));
  const bool grows = request.adds_columns && !request.table.additions(existing).empty();
  if (grows) {
    TRY(check_can_alter(connection, request.table, existing, stop));
    for (const Table::Column& column : request.table.columns) {
      if (existing.find(column.name) == nullptr) existing.columns.push_back({column.name});
    }
  }
  Table table = TRY(fit_to_existing(request.table, request.upstream_key, existing));
  const bool takes_rows = !request.aggregate;
  if (takes_rows && request.gets_orphans)
    TRY(check_can_undo(table, TRY(traits_of(connection, table, stop))));

  std::vector<std::string> privileges{"INSERT"};
  if (table.can_undo) privileges = {"SELECT", "INSERT", "DELETE"};
  if (table.rule.updates || request.gets_revisions) privileges.emplace_back("UPDATE");
  TRY(postgres::check_table_privileges(connection, table.name, privileges, stop));
  TRY(check_sequences(connection, table, stop));
  if (table.can_undo && !table.key_is_pending && (request.has_blocks || !takes_rows))
    TRY(check_replica_identity(connection, table, stop));
  TRY(find_limits(connection, table, stop));
  if (takes_rows && !grows) TRY(check_conversions(connection, table, stop));
  return table;
}

// Says whether the table exists.
Result<bool> check_own_table(Connection& connection, const TableName& name,
                             const std::vector<std::string>& privileges, std::stop_token stop) {
  const auto existing = TRY(postgres::describe(connection, name, stop));
  TRY(existing ? postgres::check_table_privileges(connection, name, privileges, stop)
               : postgres::check_can_create(connection, name, stop));
  if (existing) TRY(check_logged(connection, name, existing->oid, stop));
  return existing.has_value();
}

// The cursors that opening would find.
Result<connector::SinkState> peek(Connection& connection, const Positions& positions,
                                  const Storage& storage, std::stop_token stop) {
  const Reply rows = TRY(positions.execute(connection, R"(
      SELECT checkpoint, origin, definitions, routing_key, target_oid::oid, writer_count FROM {table}
      WHERE pipeline = $1 AND sink = $2 AND shard = {shard} AND target = coalesce(
          (SELECT min(target) FROM {table}
           WHERE pipeline = $1 AND sink = $2 AND target <> $3 AND target_oid = $4::oid), $3)
      ORDER BY writer)",
                                           {storage.oid}, stop));
  if (rows.size() == 0) return positions.newcomer(connection, stop);
  const bool replaced = rows.integer(0, 4) != storage.oid;
  if (replaced && !storage.is_empty) return positions.table_was_replaced();
  TRY(positions.check_complete(rows.size(), rows.integer(0, 5)));

  connector::SinkState state = TRY(state_in(rows, 0, rows.size()));
  if (replaced || storage.was_truncated) std::ranges::fill(state.writers, connector::Checkpoint());
  return state;
}

}  // namespace

Result<connector::SinkState> check_sink(const Request& request, Destination& destination,
                                        bool clear_state, std::stop_token stop) {
  Connection connection(destination.target, {}, request.table.name.quoted());
  const TableName& name = request.table.name;
  TRY(check_may_write(connection, request, stop));
  const auto existing = TRY(postgres::describe(connection, name, stop));
  if (request.aggregate) {
    TRY(aggregate::check_can_hold(connection, destination, request.table,
                                  existing ? &*existing : nullptr, stop));
  }
  if (existing) {
    const Table fitted = TRY(check_table(connection, request, *existing, stop));
    destination.table.key = fitted.key;
    destination.table.rule = fitted.rule;
    if (request.aggregate) destination.table = fitted;
  } else {
    TRY(postgres::check_can_create(connection, name, stop));
    destination.table.key = request.table.key;
  }

  const Positions& positions = destination.positions;
  const bool has_positions = TRY(check_own_table(connection, positions.table(),
                                                 {"SELECT", "INSERT", "UPDATE", "DELETE"}, stop));
  if (has_positions) TRY(positions.check_version(connection, stop));
  const std::vector<std::string> privileges{"SELECT", "INSERT", "DELETE"};
  TRY(check_own_table(connection, Journal::table_in(name.schema), privileges, stop));
  if (destination.keeps_dead_letters) {
    TRY(check_own_table(connection, destination.dead_letters.table(), privileges, stop));
  }

  TRY(destination.inspect(connection, stop));
  connector::SinkState state{.writers = {{}}};
  if (has_positions && !clear_state)
    state = TRY(peek(connection, positions, destination.storage, stop));
  if (request.aggregate) {
    destination.aggregate =
        TRY(aggregate::fit_spec(connection, *request.aggregate, destination, clear_state, stop));
  }
  return state;
}

}  // namespace penstock::sinks::pg
