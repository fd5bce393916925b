#include "sinks/postgres/setup/storage.h"

#include <fmt/format.h>

#include "base/text/text.h"
#include "postgres/errors.h"

namespace penstock::sinks::pg {
namespace {

// Whether the table has a row that a TRUNCATE would have taken. VACUUM FULL and CLUSTER keep each
// row's xmin, frozen or not, and a row that came after a TRUNCATE is younger than both the last
// position with the old note and the table's row in pg_class. Either may since have been updated
// for another reason, so both are asked. An ALTER TABLE that rewrites the rows gives them its own
// xmin, which the columns of their new TOAST table have too. If the old note has just gone, another
// writer has found all this.
Result<bool> has_row_from_before(Connection& connection, const TableName& table,
                                 const TableName& positions, const Storage& storage,
                                 std::string_view old_note, bool was_altered,
                                 std::stop_token stop) {
  auto found = connection.execute(
      fmt::format(R"(
      WITH file AS (SELECT oid, coalesce(nullif(reltoastrelid, 0), oid) AS toast
                    FROM pg_catalog.pg_class WHERE oid = $1::oid),
           noted AS (SELECT min(age(xmin)) AS age FROM {1}
                     WHERE target_oid = $2::oid AND definitions ->> '({2})' = $3)
      SELECT FROM {0} AS stored
      WHERE (SELECT age IS NULL FROM noted)
         OR (age(stored.xmin) >= (SELECT age FROM noted)
             AND age(stored.xmin) > (SELECT max(age(c.xmin)) FROM pg_catalog.pg_class c, file
                                     WHERE c.oid IN (file.oid, toast)))
         OR ($4::boolean AND stored.xmin IN (SELECT a.xmin FROM pg_catalog.pg_attribute a, file
                                             WHERE attrelid = toast))
      LIMIT 1)",
                  table.quoted(), positions.quoted(), kStorageNote),
      {storage.relation, storage.oid, std::string(old_note), std::int64_t{was_altered}}, stop);
  // Not every role may read xmin or scan for so long, and not every extension's table has one.
  if (!found && (postgres::is_cancellation(found.error().code) ||
                 (found.error().retry == Retry::kNever && !found.error().code.empty()))) {
    return false;
  }
  return TRY(std::move(found)).size() > 0;
}

}  // namespace

Result<Storage> inspect_storage(Connection& connection, const TableName& table,
                                const TableName& positions, const Storage& last,
                                std::stop_token stop) {
  const Reply found = TRY(connection.execute(R"(
      SELECT c.oid, has_any_column_privilege(c.oid, 'SELECT') AND NOT row_security_active(c.oid),
             EXISTS (SELECT FROM pg_catalog.pg_class WHERE relnamespace = n.oid AND relname = $3),
             relkind IN ('r', 'p')
      FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
      WHERE nspname = $1 AND relname = $2)",
                                             {table.schema, table.table, positions.table}, stop));
  if (found.size() == 0) return Storage();
  Storage storage{.oid = found.integer(0, 0), .sees_all_rows = found.boolean(0, 1)};
  // First, since within a transaction its lock keeps the file as it is.
  const std::string any_row = fmt::format("SELECT FROM {} LIMIT 1", table.quoted());
  storage.is_empty =
      storage.sees_all_rows && TRY(connection.execute(any_row, {}, stop)).size() == 0;
  const std::string its_positions =
      fmt::format("WHERE target_oid = {}::regclass;", quote_literal(table.quoted()));
  storage.emptying =
      fmt::format("{} {};", found.boolean(0, 3) ? "TRUNCATE" : "DELETE FROM", table.quoted());
  // A role that cannot see that the table is empty is told so by the lack of a position.
  if (!storage.sees_all_rows)
    storage.emptying += fmt::format(" DELETE FROM {} {}", positions.quoted(), its_positions);

  // TRUNCATE replaces the files of a table and of its TOAST table in two commands of one
  // transaction, as SET TABLESPACE does; VACUUM FULL takes one. TRUNCATE also leaves the rows
  // uncounted, until the next ANALYZE.
  const Reply now = TRY(connection.execute(R"(
      SELECT c.oid, pg_relation_filenode(c.oid), pg_relation_size(c.oid) = 0, c.reltuples < 0,
             (SELECT hashtext(string_agg(concat_ws(' ', attnum, atttypid, atttypmod), ',' ORDER BY attnum))
              FROM pg_catalog.pg_attribute WHERE attrelid = c.oid),
             toast.xmin = c.xmin AND toast.cmin::text::bigint = c.cmin::text::bigint + 1
                 AND c.reltablespace = 0
      FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_class toast ON toast.oid = c.reltoastrelid
      WHERE c.oid = coalesce((SELECT min(relid::oid) FROM pg_partition_tree($1::oid) WHERE isleaf), $1::oid))",
                                           {storage.oid}, stop));
  if (now.size() == 0) return fail_for_now(fmt::format("{} has just been dropped", table.quoted()));
  storage.relation = now.integer(0, 0);
  storage.file = now.integer(0, 1);
  const bool has_no_pages = now.boolean(0, 2);
  const bool is_uncounted = now.boolean(0, 3);
  const std::string_view columns = now.text(0, 4);
  const bool looks_truncated = is_uncounted || (has_no_pages && now.boolean(0, 5));
  storage.note = fmt::format("{} {} {}", storage.relation, columns, storage.file);
  const bool has_positions = found.boolean(0, 2);
  if (storage.file == 0 || !has_positions) return storage;

  const auto doubt = [&](std::string_view problem) {
    storage.doubt = Error{
        .message = fmt::format("{} {}", table.quoted(), problem),
        .hint = fmt::format("to have it filled again, run {} to go on with the rows that it has, "
                            "run UPDATE {} SET definitions = definitions - '({})' {}",
                            storage.emptying, positions.quoted(), kStorageNote, its_positions)};
  };
  const Reply notes =
      TRY(connection.execute(fmt::format("SELECT DISTINCT definitions ->> '({})' FROM {} WHERE "
                                         "target_oid = $1::oid AND wrote_rows",
                                         kStorageNote, positions.quoted()),
                             {storage.oid}, stop));
  storage.had_rows = notes.size() > 0;
  for (int row = 0; row < notes.size(); ++row) {
    const std::vector<std::string_view> before = split(notes.text(row, 0), ' ');
    if (before.size() != 3) {
      storage.was_truncated |= storage.is_empty && is_uncounted && has_no_pages;
      continue;
    }
    // Another relation is a restored copy, or the next partition once the oldest is dropped.
    if (parse_int64(before[0]) != storage.relation || parse_int64(before[2]) == storage.file)
      continue;
    if (storage.is_empty) {
      storage.was_truncated = true;
      if (!looks_truncated) doubt("is empty, and may have been truncated");
    } else if ((last.note == storage.note && last.doubted_note == notes.text(row, 0)) ||
               !TRY(has_row_from_before(connection, table, positions, storage, notes.text(row, 0),
                                        /*was_altered=*/before[1] != columns, stop))) {
      storage.doubted_note = notes.text(row, 0);
      doubt("may have been truncated: it was rewritten, and none of its rows is known to be older");
    }
  }
  return storage;
}

}  // namespace penstock::sinks::pg
