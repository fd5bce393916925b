#include "sinks/postgres/setup/storage.h"

#include <fmt/format.h>

#include "base/text/text.h"
#include "sinks/postgres/setup/sink_setup.h"

namespace penstock::sinks::pg {

Result<Storage> inspect_storage(postgres::Connection& connection, const postgres::TableName& table,
                                std::int64_t oid, const postgres::TableName& positions,
                                bool starts_over, std::stop_token stop) {
  // First, since within a transaction its lock keeps the file as it is.
  const bool is_empty = TRY(is_known_empty(connection, table, stop));
  const postgres::Reply now = TRY(connection.execute(R"(
      SELECT c.oid, pg_relation_filenode(c.oid), pg_relation_size(c.oid) = 0,
             reltuples < 0 OR (reltuples = 0 AND current_setting('server_version_num')::int < 140000),
             (SELECT hashtext(string_agg(concat_ws(' ', attnum, atttypid, atttypmod), ',' ORDER BY attnum))
              FROM pg_catalog.pg_attribute WHERE attrelid = c.oid),
             pg_stat_get_tuples_inserted(c.oid), pg_stat_get_tuples_deleted(c.oid)
      FROM pg_catalog.pg_class c
      WHERE c.oid = coalesce((SELECT min(relid::oid) FROM pg_partition_tree($1::oid) WHERE isleaf), $1::oid))",
                                                     {oid}, stop));
  if (now.size() == 0) return fail_for_now(fmt::format("{} has just been dropped", table.quoted()));
  Storage storage{now.integer(0, 0), now.integer(0, 1)};
  storage.note = fmt::format("{} {} {}", storage.relation, now.text(0, 4), storage.file);
  if (storage.file == 0 || !TRY(postgres::describe(connection, positions, stop))) return storage;

  const postgres::Reply stored =
      TRY(connection.execute(fmt::format(R"(
          SELECT definitions ->> '({})', updated_at < greatest(
                     pg_stat_get_last_analyze_time($2), pg_stat_get_last_autoanalyze_time($2),
                     pg_stat_get_last_vacuum_time($2), pg_stat_get_last_autovacuum_time($2))
          FROM {} WHERE target_oid = $1::oid AND wrote_rows)",
                                         kStorageNote, positions.quoted()),
                             {oid, storage.relation}, stop));
  // VACUUM FULL counts the rows; after TRUNCATE there is no count, until the next ANALYZE or
  // VACUUM.
  const bool is_uncounted = now.boolean(0, 3);
  for (int row = 0; row < stored.size(); ++row) {
    const std::vector<std::string_view> before = split(stored.text(row, 0), ' ');
    if (before.size() != 3) {
      storage.was_truncated |= is_empty && is_uncounted && now.boolean(0, 2);
      continue;
    }
    // Another relation is a restored copy, or the next partition once the oldest is dropped.
    if (parse_int64(before[0]) != storage.relation || parse_int64(before[2]) == storage.file)
      continue;
    const bool was_altered = before[1] != now.text(0, 4);
    const auto ask = [&](std::string_view problem) {
      // A role that cannot see that the table is empty is told so by the lack of a position.
      const std::string own =
          fmt::format("WHERE target_oid = {}::regclass;", postgres::quote_literal(table.quoted()));
      const std::string refill = !is_empty && now.boolean(0, 2)
                                     ? fmt::format("DELETE FROM {} {}", positions.quoted(), own)
                                     : fmt::format("TRUNCATE {};", table.quoted());
      return fail(fmt::format("{} {}", table.quoted(), problem),
                  fmt::format("to have it filled again, run {} to go on with the rows that it has, "
                              "run UPDATE {} SET definitions = definitions - '({})' {}",
                              refill, positions.quoted(), kStorageNote, own));
    };
    if (!is_empty) {
      if (!is_uncounted || was_altered || storage.relation != oid || starts_over) continue;
      return ask("was truncated, and has rows that Penstock did not write");
    }
    if (!is_uncounted && !was_altered && !stored.boolean(row, 1)) continue;
    // Where it has been counted again since, only the number of deleted rows can tell.
    const std::int64_t inserted = now.integer(0, 5);
    const std::int64_t deleted = now.integer(0, 6);
    if (is_uncounted || starts_over || (deleted == 0 && inserted > 0)) {
      storage.was_truncated = true;
    } else if (deleted == 0 || deleted < inserted - inserted / 10) {  // Some were rolled back.
      return ask("is empty, and may have been truncated");
    }
  }
  return storage;
}

}  // namespace penstock::sinks::pg
