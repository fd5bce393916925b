#include "sinks/postgres/undo/restorer.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "postgres/errors.h"
#include "sinks/postgres/undo/image.h"

namespace penstock::sinks::pg {
namespace {

using Columns = std::vector<StoredColumn>;

// OFFSET has each image parsed once, not once for each value.
ImageSet parsed(const Incoming& rows, std::string_view image = "image::jsonb") {
  return {fmt::format("(SELECT {} AS image, ordinal FROM {} OFFSET 0) AS incoming", image,
                      rows.relation()),
          rows};
}

template <class Items>
std::string array_of_names(const Items& columns) {
  return fmt::format("ARRAY[{}]::text[]",
                     each(columns, [](const auto& column) { return quote_literal(column.name); }));
}

std::string differs_in(const Columns& columns) {
  return fmt::format("{} <> {}", texts_of_stored(columns), texts_in("incoming.image", columns));
}

}  // namespace

Result<bool> fits(const Undoing& undoing, const std::function<Result<>()>& write) {
  TRY(undoing.execute("SAVEPOINT fits"));
  Result<> written = write();
  if (!written && written.error().code != postgres::kUniqueViolation &&
      written.error().code != postgres::kExclusionViolation) {
    return std::unexpected(std::move(written).error());
  }
  TRY(undoing.execute(written ? "RELEASE fits" : "ROLLBACK TO fits; RELEASE fits"));
  return written.has_value();
}

Result<> Restorer::carry_out(const UndoPlan& plan) const {
  if (plan.updates.empty() && plan.inserts.empty()) return delete_rows(plan.deletes);
  TRY(check_names(plan.updates, /*of_own_columns=*/false));
  TRY(check_names(plan.inserts, /*of_own_columns=*/false));
  TRY(check_names(plan.revived, /*of_own_columns=*/true));
  TRY(undoing.execute("SAVEPOINT restore"));
  if (!TRY(attempt(plan))) {
    // These rows have been through the triggers once. No other session sees them turned off.
    TRY(undoing.execute("ROLLBACK TO restore"));
    const auto [off, on] =
        TRY(switch_for(undoing.connection, undoing.table, undoing.traits, undoing.stop));
    if (!off.empty()) TRY(undoing.execute(off));
    if (off.empty() || !TRY(attempt(plan))) {
      return fail("a trigger or a security policy changes or skips the rows that are to go back",
                  off.empty() && undoing.traits.edits_rows()
                      ? "let the pipeline's role own the table, so that the undo can turn its "
                        "BEFORE triggers off; or drop the table to have it filled again"
                      : "have it leave the sink's columns as the pipeline's role writes them; or "
                        "drop the table to have it filled again");
    }
    TRY(undoing.execute(on));
  }
  TRY(undoing.execute("RELEASE restore"));
  return {};
}

Result<bool> Restorer::attempt(const UndoPlan& plan) const {
  TRY(delete_rows(plan.deletes));
  TRY(takes_turns ? update_in_any_order(plan.updates) : update_rows(plan.updates));
  TRY(insert_rows(plan.inserts, plan.revived, /*on_conflict=*/nullptr));
  // A trigger may have edited these a second time.
  if (undoing.traits.edits_rows() && undoing.table.rule.updates) TRY(update_rows(plan.reinserted));
  // A row that someone else has deleted stays so.
  if (!TRY(holds(plan.updates, /*may_be_gone=*/true))) return false;
  return holds(plan.reinserted, /*may_be_gone=*/!undoing.traits.edits_rows());
}

Result<bool> Restorer::holds(Images images, bool may_be_gone) const {
  if (images.empty()) return true;
  const Incoming rows = Incoming().add("image", images);
  std::int64_t found = 0;
  std::int64_t wrong = 0;
  TRY(undoing.for_each_shape(
      parsed(rows), [&](const ImageSet& some, const Columns& present) -> Result<> {
        const std::string same_key = TRY(has_key_of(some));
        Columns compared = values_among(present);
        for (const Trigger& trigger : undoing.traits.before) {
          std::erase_if(compared, [&](const StoredColumn& column) {
            return std::ranges::contains(trigger.stamps, column.name);
          });
        }
        const Reply counts = TRY(undoing.execute(
            fmt::format(
                "SELECT count(*), count(*) FILTER (WHERE {}) FROM {} AS stored, {} WHERE {}",
                differs_in(compared), undoing.target, some.relation, same_key),
            rows));
        found += counts.integer(0, 0);
        wrong += counts.integer(0, 1);
        return {};
      }));
  return wrong == 0 && (may_be_gone || found >= std::ssize(images));
}

// Older versions did not note the columns' numbers, by which images follow a change of name.
Result<> Restorer::check_names(Images images, bool of_own_columns) const {
  if (images.empty()) return {};
  const Incoming rows = Incoming().add("image", images);
  const Reply unknown =
      TRY(undoing.execute(fmt::format("SELECT name FROM {}, jsonb_object_keys(image) AS name "
                                      "WHERE NOT image ?& {} AND name <> ALL ({}) LIMIT 1",
                                      parsed(rows, "nullif(image, '')::jsonb").relation,
                                      of_own_columns ? array_of_names(undoing.columns)
                                                     : array_of_names(undoing.table.columns),
                                      array_of_names(undoing.all_columns)),
                          rows));
  if (unknown.size() == 0) return {};
  return fail(fmt::format("rows that are to go back have a column '{}', and the table may now have "
                          "it under another name",
                          unknown.text(0, 0)),
              "give the column that name again, in the pipeline's SQL too, until the reorg has "
              "been undone; if it was dropped, add it for that time");
}

Result<std::string> Restorer::has_key_of(const ImageSet& images) const {
  const auto equal = [](const Table::Column& column) {
    return fmt::format("stored.{} = {}", quote_name(column.name),
                       value_in("incoming.image", column.stored));
  };
  const std::string bounds = TRY(undoing.bounds_of(images));
  return fmt::format("{} AND {}", each(undoing.table.key_columns(), equal, " AND "), bounds);
}

Columns Restorer::values_among(Columns columns) const {
  std::erase_if(columns, [&](const StoredColumn& column) {
    return !written.contains(column.name) || std::ranges::contains(undoing.table.key, column.name);
  });
  return columns;
}

Result<std::vector<std::string>> Restorer::read_rows(Images keys) const {
  const Incoming rows = Incoming().add("image", keys);
  const std::string same_key = TRY(has_key_of(parsed(rows)));
  const Reply found = TRY(
      undoing.execute(fmt::format("SELECT incoming.ordinal - 1, {} FROM {} AS stored, {} WHERE {}",
                                  image_of_stored(undoing.all_columns), undoing.target,
                                  parsed(rows).relation, same_key),
                      rows));
  std::vector<std::string> images(keys.size());
  for (int row = 0; row < found.size(); ++row) images[found.integer(row, 0)] = found.text(row, 1);
  return images;
}

Result<> Restorer::delete_rows(Images keys) const {
  if (keys.empty()) return {};
  const Incoming rows = Incoming().add("image", keys);
  const std::string same_key = TRY(has_key_of(parsed(rows)));
  return Undoing::check_deleted(
      TRY(undoing.execute(fmt::format(R"(
      WITH gone AS (DELETE FROM {0} AS stored USING {1} WHERE {2} RETURNING 1)
      SELECT (SELECT count(*) FROM {0} AS stored WHERE EXISTS (SELECT FROM {1} WHERE {2})),
             (SELECT count(*) FROM gone))",
                                      undoing.target, parsed(rows).relation, same_key),
                          rows)));
}

Result<> Restorer::update_rows(Images images) const {
  if (images.empty()) return {};
  const Incoming rows = Incoming().add("image", images);
  return undoing.for_each_shape(
      parsed(rows), [&](const ImageSet& some, const Columns& present) -> Result<> {
        const Columns assigned = values_among(undoing.columns);
        const Columns known = values_among(present);
        // A row from before a column was written or added had its default there.
        const auto assignment = [&](const StoredColumn& column) {
          return fmt::format("{} = {}", quote_name(column.name),
                             std::ranges::contains(known, column.name, &StoredColumn::name)
                                 ? value_in("incoming.image", column)
                                 : "DEFAULT");
        };
        const std::string same_key = TRY(has_key_of(some));
        TRY(undoing.execute(
            fmt::format("UPDATE {} AS stored SET {} FROM {} WHERE {} AND {}", undoing.target,
                        each(assigned, assignment), some.relation, same_key,
                        known.size() == assigned.size() ? differs_in(known) : "true"),
            rows));
        return {};
      });
}

Result<> Restorer::update_in_any_order(std::vector<std::string_view> images) const {
  const auto update = [&](Images some) { return fits(undoing, [&] { return update_rows(some); }); };
  while (!images.empty() && !TRY(update(images))) {
    std::vector<std::string_view> waiting;
    for (const std::string_view& image : images) {
      if (!TRY(update({&image, 1}))) waiting.push_back(image);
    }
    // None fits, so have Postgres say why.
    if (waiting.size() == images.size()) return update_rows(images);
    images = std::move(waiting);
  }
  return {};
}

Result<> Restorer::upsert_rows(Images images, Images others, const ConflictRule& rule) const {
  return insert_rows(images, others, &rule);
}

Result<> Restorer::insert_rows(Images images, Images others,
                               const ConflictRule* on_conflict) const {
  if (images.empty()) return {};
  const Incoming rows = Incoming().add("image", images).add("other", others);
  std::string from_image = "image::jsonb";
  std::string from_other = "coalesce(nullif(other, ''), '{}')::jsonb";
  for (const StoredColumn& column : undoing.columns) {
    (written.contains(column.name) ? from_other : from_image) += " - " + quote_literal(column.name);
  }
  return undoing.for_each_shape(
      parsed(rows, fmt::format("({}) || ({})", from_other, from_image)),
      [&](const ImageSet& some, const Columns& present) -> Result<> {
        Table then{.key = undoing.table.key, .same_types = false};
        for (const StoredColumn& column : values_among(present)) {
          then.columns.push_back({.name = column.name});
        }
        TRY(undoing.execute(
            fmt::format(
                "INSERT INTO {} AS stored ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {} {}",
                undoing.target,
                each(present, [](const auto& column) { return quote_name(column.name); }),
                each(present, [](const auto& column) { return value_in("image", column); }),
                some.relation, on_conflict != nullptr ? conflict_clause(then, *on_conflict) : ""),
            rows));
        return {};
      });
}

}  // namespace penstock::sinks::pg
