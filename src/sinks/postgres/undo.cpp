#include "sinks/postgres/undo.h"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "postgres/errors.h"
#include "sinks/postgres/image.h"
#include "sinks/postgres/journal.h"
#include "sinks/postgres/quirks.h"
#include "sinks/postgres/rejection.h"
#include "sinks/postgres/statements.h"
#include "sinks/postgres/undo_plan.h"

namespace penstock::sinks::pg {
namespace {

using postgres::quote_name;
using postgres::Reply;
using Images = std::span<const std::string_view>;
using Names = std::set<std::string>;

// Bounds what an undo holds in memory.
constexpr int kKeysAtOnce = 10'000;

struct Undo {
  postgres::Connection& connection;
  const Table& table;
  const Share& share;
  std::string orphaned;  // A condition on the journal.
  const Log& log;
  std::stop_token stop;
  std::string target = table.name.quoted();
  std::string journal = Journal::table_in(table.name.schema).quoted();
  std::vector<StoredColumn> columns;  // Those that the table has now, and that can be written.
  Quirks quirks;
  bool stepwise = false;

  Result<> run() {
    columns = TRY(postgres::describe_columns(connection, table.oid, stop));
    std::erase_if(columns, [](const StoredColumn& column) { return column.generated; });
    if (table.key.empty()) return remove_keyless_rows();
    quirks = TRY(quirks_of(connection, table, stop));
    // The entries of a merged key lie under several routes, and only their steps put them in order.
    if (quirks.merges_keys) return undo_step_by_step();
    if (!quirks.second_index) return undo_keys(orphaned);
    // Values that have moved between keys may only fit if they go back the way that they came.
    return TRY(fits([&] { return undo_keys(orphaned); })) ? Result<>() : undo_step_by_step();
  }

  // False, with nothing changed, if a row that `write` writes collides with another.
  template <class Write>
  Result<bool> fits(Write write) const {
    TRY(execute("SAVEPOINT fits"));
    Result<> written = write();
    if (!written && written.error().code != postgres::kUniqueViolation &&
        written.error().code != postgres::kExclusionViolation) {
      return std::unexpected(std::move(written).error());
    }
    TRY(execute(written ? "RELEASE fits" : "ROLLBACK TO fits; RELEASE fits"));
    return written.has_value();
  }

  Result<> undo_step_by_step() {
    stepwise = true;
    const Reply steps = TRY(execute(
        fmt::format("SELECT step, min(unit) FROM {} WHERE {} GROUP BY step ORDER BY step DESC",
                    journal, orphaned)));
    for (int i = 0; i < steps.size(); ++i) {
      TRY(undo_keys(fmt::format("{} AND step >= {} AND unit >= {}", orphaned, steps.integer(i, 0),
                                steps.integer(i, 1))));
    }
    return {};
  }

  Result<> undo_keys(const std::string& due) const {
    while (TRY(undo_some_keys(due))) {
    }
    return {};
  }

  Result<Reply> execute(const std::string& sql, const Incoming& rows = {}) const {
    return connection.execute(sql, rows.parameters(), stop);
  }

  // The reply to a DELETE says how many rows it found and how many went.
  Result<> check_deleted(const Reply& counts) const {
    if (counts.integer(0, 1) >= counts.integer(0, 0)) return {};
    return fail_for_now(
        fmt::format("{} orphaned rows were not deleted",
                    counts.integer(0, 0) - counts.integer(0, 1)),
        "if this repeats, change the trigger, rule or security policy that keeps them");
  }

  Result<bool> undo_some_keys(const std::string& due) const {
    const Reply taken = TRY(execute(fmt::format(
        R"(
        WITH taken AS (
            DELETE FROM {0} WHERE ctid = ANY (ARRAY(
                SELECT entry.ctid
                FROM (SELECT route, min(step) AS step FROM {0} WHERE {1} GROUP BY route LIMIT {2}) hit,
                LATERAL (SELECT ctid FROM {0} WHERE {3} AND step >= hit.step OFFSET 0) AS entry))
            RETURNING *)
        SELECT route, step, number, source, unit, unit_index, deletes, {1}, row_key, old_row, new_row,
               written, {4}
        FROM taken ORDER BY route, row_key::text COLLATE "C", number)",
        journal, due, kKeysAtOnce, share.with_route("hit.route"), shape_of("written", columns))));
    if (taken.size() == 0) return false;
    std::vector<Entry> entries;
    entries.reserve(taken.size());
    std::set<std::string_view> shapes;
    for (int i = 0; i < taken.size(); ++i) {
      entries.push_back({taken.integer(i, 0), taken.integer(i, 1), taken.integer(i, 2),
                         taken.text(i, 3), Position{taken.integer(i, 4), taken.integer(i, 5)},
                         taken.boolean(i, 6), taken.boolean(i, 7), taken.text(i, 8),
                         taken.text(i, 9), taken.text(i, 10), taken.text(i, 11)});
      if (!entries.back().written.empty() && entries.back().orphaned)
        shapes.insert(taken.text(i, 12));
    }
    const Names written = written_in(shapes);
    const UndoPlan plan = plan_undo(entries, table.rule, TRY(rank(entries)));
    TRY(delete_rows(plan.deletes));
    TRY(stepwise ? update_in_any_order(plan.updates, written) : update_rows(plan.updates, written));
    TRY(insert_rows(plan.inserts, plan.revived, written));
    // A trigger has now edited these a second time.
    if (quirks.edits_rows && table.rule.updates) TRY(update_rows(plan.reinserted, written));
    TRY(put_back(plan.entries));
    return true;
  }

  // The sink's columns, and those that it has stopped writing since it wrote entries of these
  // shapes.
  Names written_in(const std::set<std::string_view>& shapes) const {
    Names names;
    for (const Table::Column& column : table.columns) names.insert(column.name);
    for (const std::string_view shape : shapes) {
      for (const StoredColumn& column : columns_in(shape, columns)) names.insert(column.name);
    }
    return names;
  }

  Result<Ranks> rank(std::span<const Entry> entries) const {
    if (table.rule.conditions.empty()) return Ranks();
    std::vector<std::string_view> images(old_row_number(entries.size()));
    for (std::size_t i = 0; i < entries.size(); ++i) {
      images[new_row_number(i)] = entries[i].new_row;
      images[old_row_number(i)] = entries[i].old_row;
    }
    const auto value = [&](const ConflictRule::Condition& condition) {
      const StoredColumn& column = table.find(condition.column)->stored;
      return value_in("image::jsonb", column) + column.collate;
    };
    const Incoming rows = Incoming().add("image", images);
    return table.rule.rank(connection,
                           fmt::format("SELECT ordinal - 1, {} FROM {} WHERE image <> ''",
                                       each(table.rule.conditions, value), rows.relation()),
                           rows.parameters(), stop);
  }

  // For FROM. OFFSET has each image parsed once, not once for each value.
  static std::string parsed(const Incoming& rows, std::string_view image = "image::jsonb") {
    return fmt::format("(SELECT {} AS image FROM {} OFFSET 0) AS incoming", image, rows.relation());
  }

  std::string has_key_of_image() const {
    const auto equal = [](const Table::Column& column) {
      return fmt::format("stored.{} = {}", quote_name(column.name),
                         value_in("incoming.image", column.stored));
    };
    return each(table.key_columns(), equal, " AND ");
  }

  // Images from before a column was added lack it, so each shape gets statements of its own.
  // `write` is given a relation of the images, and their columns.
  template <class Write>
  Result<> for_each_shape(const std::string& images, const Incoming& rows, Write write) const {
    const std::string shape = shape_of("image", columns);
    const Reply shapes =
        TRY(execute(fmt::format("SELECT DISTINCT {} FROM {}", shape, images), rows));
    for (int i = 0; i < shapes.size(); ++i) {
      const std::string_view one = shapes.text(i, 0);
      const std::string filter = shapes.size() > 1 ? fmt::format("{} = '{}'", shape, one) : "true";
      TRY(write(fmt::format("(SELECT * FROM {} WHERE {}) AS incoming", images, filter),
                columns_in(one, columns)));
    }
    return {};
  }

  void warn_of_absent(const std::vector<StoredColumn>& present) const {
    for (const Table::Column& column : table.columns) {
      if (std::ranges::contains(present, column.name, &StoredColumn::name)) continue;
      log.warn(
          "{} had no column '{}' when rows that now come back were saved; they get its default",
          target, column.name);
    }
  }

  Result<> delete_rows(Images keys) const {
    if (keys.empty()) return {};
    const Incoming rows = Incoming().add("image", keys);
    return check_deleted(TRY(execute(fmt::format(R"(
        WITH gone AS (DELETE FROM {0} AS stored USING {1} WHERE {2} RETURNING 1)
        SELECT (SELECT count(*) FROM {0} AS stored WHERE EXISTS (SELECT FROM {1} WHERE {2})),
               (SELECT count(*) FROM gone))",
                                                 target, parsed(rows), has_key_of_image()),
                                     rows)));
  }

  // Only the sink's own columns go back; what the table's user has done to others stays.
  Result<> update_rows(Images images, const Names& written) const {
    if (images.empty()) return {};
    const Incoming rows = Incoming().add("image", images);
    return for_each_shape(parsed(rows), rows, [&](const auto& relation, const auto& present) {
      warn_of_absent(present);
      std::vector<std::string> assignments;
      for (const StoredColumn& column : columns) {
        if (!written.contains(column.name) || std::ranges::contains(table.key, column.name))
          continue;
        const bool known = std::ranges::contains(present, column.name, &StoredColumn::name);
        if (!known && table.find(column.name) == nullptr) continue;
        assignments.push_back(fmt::format("{} = {}", quote_name(column.name),
                                          known ? value_in("incoming.image", column) : "DEFAULT"));
      }
      return execute(fmt::format("UPDATE {} AS stored SET {} FROM {} WHERE {}", target,
                                 fmt::join(assignments, ", "), relation, has_key_of_image()),
                     rows);
    });
  }

  // A row that needs a value which another still holds waits for its turn.
  Result<> update_in_any_order(std::vector<std::string_view> images, const Names& written) const {
    const auto update = [&](Images some) {
      return fits([&] { return update_rows(some, written); });
    };
    while (!images.empty() && !TRY(update(images))) {
      std::vector<std::string_view> waiting;
      for (const std::string_view& image : images) {
        if (!TRY(update({&image, 1}))) waiting.push_back(image);
      }
      // None fits, so have Postgres say why.
      if (waiting.size() == images.size()) return update_rows(images, written);
      images = std::move(waiting);
    }
    return {};
  }

  Result<> insert_rows(Images images, Images revived, const Names& written) const {
    if (images.empty()) return {};
    const Incoming rows = Incoming().add("image", images).add("revived", revived);
    std::string own_values = "image::jsonb";
    for (const StoredColumn& column : columns) {
      if (written.contains(column.name)) continue;
      own_values += " - " + postgres::quote_literal(column.name);
    }
    const std::string whole = parsed(
        rows, fmt::format("coalesce(nullif(revived, ''), '{{}}')::jsonb || ({})", own_values));
    const auto key_value = [](const auto& column) { return value_in("image", column.stored); };
    // Each spelling of a merged key that one step deleted has an image of the same row.
    const std::string distinct =
        quirks.merges_keys ? fmt::format("DISTINCT ON ({})", each(table.key_columns(), key_value))
                           : "";
    return for_each_shape(whole, rows, [&](const auto& relation, const auto& present) {
      warn_of_absent(present);
      return execute(
          fmt::format("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} {} FROM {}", target,
                      each(present, [](const auto& column) { return quote_name(column.name); }),
                      distinct,
                      each(present, [](const auto& column) { return value_in("image", column); }),
                      relation),
          rows);
    });
  }

  Result<> put_back(std::span<const Entry> entries) const {
    if (entries.empty()) return {};
    Incoming rows;
    const auto add = [&]<class Value>(std::string_view name, Value (*field)(const Entry&)) {
      std::vector<Value> values;
      for (const Entry& entry : entries) values.push_back(field(entry));
      rows.add(name, values);
    };
    add("route", +[](const Entry& entry) { return entry.route; });
    add("step", +[](const Entry& entry) { return entry.step; });
    add("number", +[](const Entry& entry) { return entry.number; });
    add("source", +[](const Entry& entry) { return entry.source; });
    add("unit", +[](const Entry& entry) { return entry.position.unit; });
    add("unit_index", +[](const Entry& entry) { return entry.position.index; });
    add("deletes", +[](const Entry& entry) { return std::int64_t{entry.deletes}; });
    add("row_key", +[](const Entry& entry) { return entry.key; });
    add("old_row", +[](const Entry& entry) { return entry.old_row; });
    add("new_row", +[](const Entry& entry) { return entry.new_row; });
    add("written", +[](const Entry& entry) { return entry.written; });
    TRY(execute(fmt::format(R"(
        INSERT INTO {} (sink_id, route, step, number, source, unit, unit_index, deletes,
                        row_key, old_row, new_row, written)
        SELECT {}, route, step, number, source, unit, unit_index, deletes = 1,
               row_key::jsonb, nullif(old_row, '')::jsonb, nullif(new_row, '')::jsonb,
               nullif(written, '')::jsonb FROM {})",
                            journal, share.sink_id, rows.relation()),
                rows));
    return {};
  }

  Result<> remove_keyless_rows() const {
    // Two writers that search at once could choose the same one of two equal rows.
    TRY(connection.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))",
                           {fmt::format("{}undo {}", postgres::kOwnTablePrefix, table.oid)}, stop));
    const std::string orphans = fmt::format(
        "(SELECT ctid AS entry, new_row AS image, row_table, row_address FROM {} WHERE {}) AS "
        "orphan",
        journal, orphaned);
    return for_each_shape(orphans, {}, [&](const auto& relation, const auto& present) -> Result<> {
      TRY(execute(fmt::format(R"(
          WITH gone AS (
              DELETE FROM {} AS stored USING {}
              WHERE stored.ctid = incoming.row_address AND stored.tableoid = incoming.row_table
                AND ({} = {}) IS TRUE
              RETURNING incoming.entry)
          DELETE FROM {} WHERE ctid = ANY (ARRAY(SELECT entry FROM gone)))",
                              target, relation, texts_of_stored(present),
                              texts_in("incoming.image", present), journal)));
      const std::int64_t moved = TRY(execute("SELECT count(*) FROM " + relation)).integer(0, 0);
      return moved > 0 ? remove_moved_rows(relation, present, moved) : Result<>();
    });
  }

  // Deletes as many rows with the contents of each orphan as there are such orphans.
  Result<> remove_moved_rows(const std::string& orphans, const std::vector<StoredColumn>& compared,
                             std::int64_t count) const {
    log.warn("{} orphaned rows have moved within {}, so all of it is searched; a key avoids that",
             count, target);
    // IS TRUE makes the planner hash the orphans, however few it expects.
    const Reply counts = TRY(execute(fmt::format(
        R"(
        WITH orphan AS (DELETE FROM {0} WHERE ctid = ANY (ARRAY(SELECT entry FROM {1}))
                        RETURNING {2} AS texts),
        alike AS (SELECT tableoid AS tab, ctid AS address, {4} AS texts FROM {3} AS stored
                  WHERE ({4} IN (SELECT texts FROM orphan)) IS TRUE
                  UNION ALL SELECT NULL, NULL, texts FROM orphan),
        ranked AS (SELECT tab, address,
                          count(*) FILTER (WHERE address IS NULL) OVER (PARTITION BY texts) AS wanted,
                          row_number() OVER (PARTITION BY texts ORDER BY address DESC NULLS LAST) AS n
                   FROM alike),
        chosen AS (SELECT tab, address FROM ranked WHERE address IS NOT NULL AND n <= wanted),
        gone AS (DELETE FROM {3} AS stored USING chosen
                 WHERE stored.ctid = chosen.address AND stored.tableoid = chosen.tab RETURNING 1)
        SELECT (SELECT count(*) FROM chosen), (SELECT count(*) FROM gone))",
        journal, orphans, texts_in("new_row", compared), target, texts_of_stored(compared))));
    if (const std::int64_t lost = count - counts.integer(0, 0); lost > 0) {
      log.warn(
          "{} orphaned rows are no longer in {} as they were written; any that were edited stay",
          lost, target);
    }
    return check_deleted(counts);
  }
};

}  // namespace

Result<> undo(postgres::Connection& connection, const Table& table, const Share& share,
              std::string_view stream, Position surviving, const Log& log, std::stop_token stop) {
  auto undone = Undo{connection, table, share, share.after(stream, surviving), log, stop}.run();
  if (undone) return {};
  Error error = std::move(undone).error();
  if (is_rejection(error)) {
    error.hint =
        "change the constraint or trigger, or remove the rows that depend on orphaned ones "
        "(ON DELETE CASCADE does), and start again";
  }
  return std::unexpected(std::move(error).during(fmt::format(
      "undoing the rows of '{}' after {} in {}", stream, surviving.unit, table.name.quoted())));
}

}  // namespace penstock::sinks::pg
