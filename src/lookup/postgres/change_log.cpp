#include "lookup/postgres/change_log.h"

#include <array>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <xxhash.h>

#include "lookup/key_text.h"
#include "postgres/binary_format.h"

namespace penstock::lookup::pg {
namespace {

using postgres::Connection;
using postgres::quote_literal;
using postgres::quote_name;
using postgres::Reply;

// Each trigger's argument.
constexpr int kChangeLogVersion = 1;
constexpr std::string_view kLogPrefix = "changes_";
// For a table with columns, the log also has the keys of updated rows. It is another one, so that
// pipelines which need only the keys, and older ones, can share the table.
constexpr std::string_view kValuesLogPrefix = "edits_";
// A larger statement is noted as "read everything", which also spares its writer the work.
constexpr int kMostKeysPerStatement = 50'000;
constexpr int kEntriesKept = 100'000;
constexpr int kEntriesBetweenPrunings = 20'000;

struct Event {
  std::string_view name;
  std::string_view transition_tables;
};

constexpr std::array kEvents{
    Event{"insert", "REFERENCING NEW TABLE AS new_rows"},
    Event{"update", "REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows"},
    Event{"delete", "REFERENCING OLD TABLE AS old_rows"},
    Event{"truncate", ""},
};

// An entry without a key says that changes of the transactions in its range are not in the log.
// Neither pruning, which waits for nobody, nor renaming anything fails a user's transaction.
constexpr std::string_view kFunctionBody = R"(
DECLARE
  me bigint := pg_current_xact_id()::text::bigint;
  changed text[];
  first_id bigint;
  last_id bigint;
BEGIN
  IF to_regclass({log_text}) IS NULL OR NOT EXISTS (
      SELECT FROM pg_attribute WHERE attrelid = TG_RELID AND attname = {column_text}) THEN
    RETURN NULL;
  ELSIF TG_OP = 'INSERT' THEN
    changed := ARRAY({new} LIMIT {most} + 1);
  ELSIF TG_OP = 'DELETE' THEN
    changed := ARRAY({old} LIMIT {most} + 1);
  ELSIF TG_OP = 'UPDATE' THEN
    changed := ARRAY({updated} LIMIT {most} + 1);
  END IF;
  IF changed IS NULL OR cardinality(changed) > {most} THEN
    INSERT INTO {log} (xid, lost_from, lost_through) VALUES (me, me, me)
    RETURNING id, id INTO first_id, last_id;
  ELSE
    WITH noted AS (INSERT INTO {log} (xid, key) SELECT me, unnest(changed) RETURNING id)
    SELECT min(id), max(id) INTO first_id, last_id FROM noted;
  END IF;
  IF last_id > {kept} AND last_id / {step} > (first_id - 1) / {step} THEN
    BEGIN
      WITH pruned AS (
        DELETE FROM {log} WHERE ctid = ANY (ARRAY(
          SELECT ctid FROM {log} WHERE id <= last_id - {kept} FOR UPDATE SKIP LOCKED))
        RETURNING xid)
      INSERT INTO {log} (xid, lost_from, lost_through)
      SELECT me, min(xid), max(xid) FROM pruned HAVING count(*) > 0;
    EXCEPTION WHEN serialization_failure THEN
      NULL;
    END;
  END IF;
  RETURN NULL;
END)";

// A standby's snapshot does not list the transactions in progress, so the log is no use there.
constexpr std::string_view kInspection = R"(
    SELECT CASE WHEN t.relkind NOT IN ('r', 'p') THEN 'it is not an ordinary table'
                WHEN t.relkind = 'p' OR t.relispartition OR EXISTS (
                       SELECT FROM pg_catalog.pg_inherits WHERE t.oid IN (inhrelid, inhparent))
                  THEN 'it is partitioned or inherited'
                WHEN t.relpersistence <> 'p' THEN 'it is unlogged'
                WHEN row_security_active(t.oid) THEN 'it has row-level security'
                WHEN EXISTS (SELECT FROM pg_catalog.pg_subscription_rel WHERE srrelid = t.oid)
                  THEN 'a logical subscription writes to it' END,
           pg_has_role(t.relowner, 'USAGE') AND has_schema_privilege(n.oid, 'CREATE')
             AND NOT pg_is_in_recovery(),
           g.enabled = 4 AND has_table_privilege(t.oid, 'SELECT')
             AND has_table_privilege(l.oid, 'SELECT') AND NOT pg_is_in_recovery(),
           g.version > $4,
           concat_ws(' ', t.oid, t.relfilenode, l.relfilenode, l.xmin, n.xmin, g.identities,
                     (SELECT array_agg(xmin ORDER BY attname) FROM pg_catalog.pg_attribute
                      WHERE attrelid = t.oid AND attname = ANY ($6)),
                     extract(epoch FROM pg_postmaster_start_time())),
           pg_snapshot_xmax(s),
           ARRAY(SELECT pg_snapshot_xip(s))
    FROM pg_catalog.pg_namespace n
    JOIN pg_catalog.pg_class t ON t.relnamespace = n.oid AND t.relname = $2
    LEFT JOIN pg_catalog.pg_class l ON l.relnamespace = n.oid AND l.relname = $3,
    LATERAL (SELECT count(*) FILTER (WHERE tgenabled = 'A' AND $5 = (
                      SELECT prosrc FROM pg_catalog.pg_proc WHERE oid = tgfoid)) AS enabled,
                    string_agg(oid || ':' || xmin::text, ',' ORDER BY oid) AS identities,
                    max(substring(encode(tgargs, 'escape') FROM '^[0-9]+')::integer) AS version
             FROM pg_catalog.pg_trigger
             WHERE tgrelid = t.oid AND starts_with(tgname, $3::text)) g,
    pg_current_snapshot() s
    WHERE n.nspname = $1)";

std::string_view log_prefix(const Layout& layout) {
  return layout.columns.empty() ? kLogPrefix : kValuesLogPrefix;
}

// The table's own name could be too long to be part of another.
postgres::TableName log_of(const Layout& layout, std::string_view prefix) {
  const std::string both = layout.name.table + '\0' + layout.column;
  return layout.beside(fmt::format("{}{:016x}", prefix, XXH3_64bits(both.data(), both.size())));
}

}  // namespace

ChangeLog::ChangeLog(Layout layout)
    : layout_(std::move(layout)), log_(log_of(layout_, log_prefix(layout_))) {}

Result<ChangeLog::State> ChangeLog::inspect(Connection& connection, std::stop_token stop) const {
  std::vector<std::string_view> columns{layout_.column};
  for (const Column& column : layout_.columns) columns.emplace_back(column.name);
  const Reply found = TRY(connection.execute(
      std::string(kInspection),
      {layout_.name.schema, layout_.name.table, log_.table, std::int64_t{kChangeLogVersion},
       function_body(), postgres::ArrayParameter::of_texts(columns)},
      stop));
  if (found.size() == 0) return State{};
  return State{
      .obstacle = std::string(found.text(0, 0)),
      .may_install = found.boolean(0, 1),
      .is_working = found.boolean(0, 2) && found.text(0, 0).empty() && !found.boolean(0, 3),
      .is_newer = found.boolean(0, 3),
      .fingerprint = std::string(found.text(0, 4)),
      .unseen_from = found.integer(0, 5),
      .unseen_before = std::string(found.text(0, 6))};
}

std::string ChangeLog::function_body() const {
  const auto keys_of = [&](std::string_view rows) {
    return fmt::format("SELECT {0} FROM {1} AS t WHERE {0} IS NOT NULL", layout_.stored_key(),
                       rows);
  };
  const std::string before = keys_of("old_rows");
  const std::string after = keys_of("new_rows");
  const std::string updated =
      layout_.columns.empty()
          ? fmt::format("({0} EXCEPT {1}) UNION ALL ({1} EXCEPT {0})", before, after)
          : fmt::format("{} UNION {}", before, after);
  return fmt::format(kFunctionBody, fmt::arg("log", log_.quoted()),
                     fmt::arg("log_text", quote_literal(log_.quoted())),
                     fmt::arg("column_text", quote_literal(layout_.column)),
                     fmt::arg("old", before), fmt::arg("new", after), fmt::arg("updated", updated),
                     fmt::arg("most", kMostKeysPerStatement), fmt::arg("kept", kEntriesKept),
                     fmt::arg("step", kEntriesBetweenPrunings));
}

Result<> ChangeLog::install(Connection& connection, std::stop_token stop) const {
  TRY(remove(layout_, log_prefix(layout_), connection, stop));
  // Without a replica identity, a publication of all tables would make pruning fail.
  std::string statements = fmt::format(
      R"(CREATE TABLE {0} (id bigint GENERATED ALWAYS AS IDENTITY, xid bigint NOT NULL, key text,
                           lost_from bigint, lost_through bigint);
         CREATE INDEX ON {0} (xid);
         ALTER TABLE {0} REPLICA IDENTITY FULL;
         COMMENT ON TABLE {0} IS {1};
         CREATE FUNCTION {0}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
           SET search_path = pg_catalog, pg_temp AS {2};
         REVOKE ALL ON FUNCTION {0}() FROM PUBLIC;)",
      log_.quoted(),
      quote_literal(fmt::format("Changed keys of {}; `penstock table remove-triggers` drops this",
                                layout_.name.quoted())),
      quote_literal(function_body()));
  for (const auto& [event, transition_tables] : kEvents) {
    // ALWAYS, so that it also fires under session_replication_role = replica.
    statements += fmt::format(
        "CREATE TRIGGER {0} AFTER {1} ON {2} {3} FOR EACH STATEMENT EXECUTE FUNCTION {4}('{5}'); "
        "ALTER TABLE {2} ENABLE ALWAYS TRIGGER {0};",
        quote_name(fmt::format("{}_{}", log_.table, event)), event, layout_.name.quoted(),
        transition_tables, log_.quoted(), kChangeLogVersion);
  }
  TRY(connection.execute(statements, {}, stop));
  return {};
}

Result<bool> ChangeLog::remove_all(const Layout& layout, Connection& connection,
                                   std::stop_token stop) {
  const bool had_keys = TRY(remove(layout, kLogPrefix, connection, stop));
  return TRY(remove(layout, kValuesLogPrefix, connection, stop)) || had_keys;
}

Result<bool> ChangeLog::remove(const Layout& layout, std::string_view prefix,
                               Connection& connection, std::stop_token stop) {
  TRY(postgres::lock_schema(connection, layout.name.schema, stop));
  // Triggers that were made before the table or its column was renamed have another name.
  const Reply names = TRY(connection.execute(
      R"(
      SELECT $1::text WHERE to_regclass($1) IS NOT NULL OR to_regproc($1) IS NOT NULL
      UNION SELECT tgfoid::regproc::text FROM pg_catalog.pg_trigger
      JOIN pg_catalog.pg_proc p ON p.oid = tgfoid
      WHERE tgrelid = to_regclass($2) AND starts_with(proname, $3::text))",
      {log_of(layout, prefix).quoted(), layout.name.quoted(), layout.beside(prefix).table}, stop));
  for (int row = 0; row < names.size(); ++row) {
    TRY(connection.execute(
        fmt::format("DROP FUNCTION IF EXISTS {0}() CASCADE; DROP TABLE IF EXISTS {0}",
                    names.text(row, 0)),
        {}, stop));
  }
  return names.size() > 0;
}

Result<> ChangeLog::lock(Connection& connection, std::stop_token stop) const {
  TRY(connection.execute(
      fmt::format("LOCK {}, {} IN ACCESS SHARE MODE", layout_.name.quoted(), log_.quoted()), {},
      stop));
  return {};
}

Result<SomeKeys> ChangeLog::changed_keys(Connection& connection, const State& before,
                                         const State& now, std::stop_token stop) const {
  if (before.fingerprint != now.fingerprint) return std::nullopt;
  // Ids beyond the newest are those of another cluster, from which the log was restored.
  const Reply rows =
      TRY(connection.execute(fmt::format(R"(
          SELECT DISTINCT key IS NULL, key COLLATE "C" FROM {}
          WHERE (xid >= $1 AND xid < $3 OR xid = ANY ($2::bigint[]))
            AND (key IS NOT NULL OR lost_through >= $1 OR EXISTS (
                   SELECT FROM unnest($2::bigint[]) unseen
                   WHERE unseen BETWEEN lost_from AND lost_through)))",
                                         log_.quoted()),
                             {before.unseen_from, before.unseen_before, now.unseen_from}, stop));
  std::set<std::string> keys;
  for (int row = 0; row < rows.size(); ++row) {
    if (rows.boolean(row, 0)) return std::nullopt;
    keys.insert(normalized(rows.text(row, 1), layout_.ignore_case));
  }
  return std::vector(std::from_range, keys);
}

}  // namespace penstock::lookup::pg
