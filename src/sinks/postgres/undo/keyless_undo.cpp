#include "sinks/postgres/undo/keyless_undo.h"

#include <fmt/format.h>

#include "sinks/postgres/undo/image.h"
#include "sinks/postgres/undo/journal.h"

namespace penstock::sinks::pg {
namespace {

using Columns = std::vector<StoredColumn>;

struct Removal {
  const Undoing& undoing;
  const WriterScope& scope;
  const std::string& orphaned;
  const Log& log;
  std::string journal = Journal::table_in(undoing.table.name.schema).quoted();

  Result<> run() const {
    // Two writers that search at once could choose the same one of two equal rows.
    TRY(undoing.connection.execute(
        "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))",
        {fmt::format("{}undo {}", postgres::kOwnTablePrefix, undoing.table.oid)}, undoing.stop));
    TRY(undoing.for_each_shape(
        {entries(orphaned), {}}, [&](const ImageSet& orphans, const Columns& compared) -> Result<> {
          const std::string bounds = TRY(undoing.bounds_of(orphans));
          TRY(remove_by_address(orphans, compared, bounds));
          const auto moved =
              TRY(undoing.execute("SELECT count(*) FROM " + orphans.relation)).integer(0, 0);
          if (moved == 0) return {};
          log.warn(
              "{} orphaned rows have moved within {}, so all of it is searched; a key avoids that",
              moved, undoing.target);
          return remove_by_contents(orphans, compared, bounds);
        }));
    return check_none_is_lost();
  }

  // `same_file` is false once the table has been rewritten, and `age` is that of the transaction
  // that wrote the row. Older versions noted neither, and after a restore they say nothing.
  std::string entries(std::string_view condition) const {
    return fmt::format(
        R"(
        (SELECT entry, new_row AS image, row_table, row_address,
                file IS NULL OR file IS NOT DISTINCT FROM pg_relation_filenode(row_table) AS same_file,
                CASE WHEN pg_relation_filenode(row_table) IS NOT NULL AND age(writer) >= 0
                     THEN age(writer) END AS age
         FROM {} OFFSET 0) AS incoming)",
        under_present_names(fmt::format("SELECT ctid AS entry, (written ->> 0)::xid AS writer, "
                                        "(written ->> 1)::oid AS file, * FROM {} WHERE {}",
                                        journal, condition),
                            "entry, writer, file, row_table, row_address", undoing.table.oid,
                            undoing.all_columns));
  }

  Result<> remove_by_address(const ImageSet& orphans, const Columns& compared,
                             std::string_view bounds) const {
    TRY(undoing.execute(fmt::format(R"(
        WITH gone AS (
            DELETE FROM {} AS stored USING {}
            WHERE stored.ctid = incoming.row_address AND stored.tableoid = incoming.row_table
              AND incoming.same_file AND ({} = {}) IS TRUE AND {}
            RETURNING incoming.entry)
        DELETE FROM {} WHERE ctid = ANY (ARRAY(SELECT entry FROM gone)))",
                                    undoing.target, orphans.relation, texts_of_stored(compared),
                                    texts_in("incoming.image", compared), bounds, journal)));
    return {};
  }

  // Pairs each orphan with a row of equal contents that can be it. A row is another if it is older,
  // or is at another entry's address. Only a rewrite or a trigger moves it and leaves its age.
  Result<> remove_by_contents(const ImageSet& orphans, const Columns& compared,
                              std::string_view bounds) const {
    // IS TRUE makes the planner hash the entries, however few it expects.
    return Undoing::check_deleted(TRY(undoing.execute(fmt::format(
        R"(
        WITH orphan AS (SELECT entry, {image} AS texts,
                               coalesce(age - (same_file AND NOT {triggers})::int, {any_age}) AS age
                        FROM {orphans}),
        found AS MATERIALIZED (
            SELECT tableoid AS tab, ctid AS address, age(xmin), {stored} AS texts FROM {table} AS stored
            WHERE ({stored} IN (SELECT texts FROM orphan)) IS TRUE AND {bounds}),
        alike AS (SELECT NULL::tid AS entry, * FROM found
                  WHERE ((tab, address, texts) IN (SELECT row_table, row_address, {image}
                                                   FROM {others} WHERE same_file)) IS NOT TRUE
                  UNION ALL SELECT entry, NULL, NULL, age, texts FROM orphan),
        aged AS (SELECT *, max(age) FILTER (WHERE entry IS NOT NULL) OVER (PARTITION BY texts) AS oldest
                 FROM alike),
        ranked AS (SELECT entry, tab, address,
                          least(count(entry) OVER equal, count(address) OVER equal) AS pairs,
                          row_number() OVER (PARTITION BY texts, entry IS NULL
                                             ORDER BY age DESC, address DESC) AS n
                   FROM aged WHERE age <= oldest WINDOW equal AS (PARTITION BY texts)),
        chosen AS (SELECT * FROM ranked WHERE n <= pairs),
        settled AS (DELETE FROM {journal} WHERE ctid = ANY (ARRAY(SELECT entry FROM chosen))),
        gone AS (DELETE FROM {table} AS stored USING chosen
                 WHERE stored.ctid = chosen.address AND stored.tableoid = chosen.tab AND {bounds}
                 RETURNING 1)
        SELECT (SELECT count(address) FROM chosen), (SELECT count(*) FROM gone))",
        fmt::arg("image", texts_in("image", compared)), fmt::arg("any_age", INT32_MAX),
        fmt::arg("triggers", undoing.traits.has_triggers), fmt::arg("orphans", orphans.relation),
        fmt::arg("stored", texts_of_stored(compared)), fmt::arg("table", undoing.target),
        fmt::arg("bounds", bounds), fmt::arg("journal", journal),
        fmt::arg("others",
                 entries(fmt::format("sink_id = {} AND NOT ({})", scope.sink_id, orphaned)))))));
  }

  // An edit leaves a row that is younger than the orphan, and that no entry accounts for.
  Result<bool> may_have_been_edited() const {
    return TRY(undoing.execute(fmt::format(
                   R"(
        SELECT FROM {} WHERE age(xmin) <= (SELECT max(coalesce(age - (NOT {})::int, {})) FROM {})
          AND ((tableoid, ctid) IN (SELECT row_table, row_address FROM {} WHERE same_file)) IS NOT TRUE
        LIMIT 1)",
                   undoing.target, undoing.traits.has_triggers, INT32_MAX, entries(orphaned),
                   entries(fmt::format("row_address IS NOT NULL AND NOT ({})", orphaned)))))
               .size() > 0;
  }

  Result<> check_none_is_lost() const {
    const Reply lost = TRY(undoing.execute(fmt::format(R"(
        SELECT sum(count), string_agg(format('route = %s AND number <@ %L::int8multirange',
                                             route, numbers), ' OR ')
        FROM (SELECT route, count(*), range_agg(int8range(number, number + 1)) AS numbers
              FROM {} WHERE {} GROUP BY route) AS lost)",
                                                       journal, orphaned)));
    if (lost.integer(0, 0) == 0) return {};
    if (!TRY(may_have_been_edited())) {
      TRY(undoing.execute(fmt::format("DELETE FROM {} WHERE {}", journal, orphaned)));
      return {};
    }
    return fail(
        fmt::format("{} orphaned rows have been edited or deleted, and without a key they cannot "
                    "be found",
                    lost.integer(0, 0)),
        fmt::format("delete any of them that are still there, and then run this, which lists them "
                    "as they were written: DELETE FROM {} WHERE sink_id = {} AND ({}) RETURNING "
                    "unit, new_row;",
                    journal, scope.sink_id, lost.text(0, 1)));
  }
};

}  // namespace

Result<> remove_keyless_rows(const Undoing& undoing, const WriterScope& scope,
                             const std::string& orphaned, const Log& log) {
  return Removal{undoing, scope, orphaned, log}.run();
}

}  // namespace penstock::sinks::pg
