#include "sinks/postgres/undo/undo.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "sinks/postgres/rows/rejection.h"
#include "sinks/postgres/undo/image.h"
#include "sinks/postgres/undo/journal.h"
#include "sinks/postgres/undo/keyless_undo.h"
#include "sinks/postgres/undo/restorer.h"
#include "sinks/postgres/undo/undo_plan.h"
#include "sinks/postgres/undo/undoing.h"

namespace penstock::sinks::pg {
namespace {

// Bounds what an undo holds in memory.
constexpr int kKeysAtOnce = 10'000;

struct KeyedUndo {
  const Undoing& undoing;
  const WriterScope& scope;
  std::string orphaned;  // A condition on the journal.
  const Table& table = undoing.table;
  std::string journal = Journal::table_in(table.name.schema).quoted();
  bool stepwise = false;

  Result<> run() {
    // The entries of a merged key may lie under several routes; their steps put them in order.
    if (table.merges_keys()) return undo_step_by_step();
    if (!undoing.traits.second_index) return undo_keys(orphaned);
    // Values that have moved between keys may only fit if they go back the way that they came.
    return TRY(fits(undoing, [&] { return undo_keys(orphaned); })) ? Result<>()
                                                                   : undo_step_by_step();
  }

  Result<> undo_step_by_step() {
    stepwise = true;
    const Reply steps = TRY(undoing.execute(
        fmt::format("SELECT step, min(unit) FROM {} WHERE {} GROUP BY step ORDER BY step DESC",
                    journal, orphaned)));
    for (int i = 0; i < steps.size(); ++i) {
      TRY(undo_keys(fmt::format("{} AND step >= {} AND unit >= {}", orphaned, steps.integer(i, 0),
                                steps.integer(i, 1))));
    }
    return {};
  }

  Result<> undo_keys(const std::string& due) const {
    for (;;) {
      const Reply taken = TRY(take_entries(due));
      if (taken.size() == 0) return {};
      TRY(undo_entries(taken));
    }
  }

  // Deletes and returns some keys' entries, from the first step with one that is due.
  Result<Reply> take_entries(const std::string& due) const {
    const auto value = [](const Table::Column& column) {
      return value_in("row_key", column.stored) + column.stored.collate;
    };
    const std::string key =
        table.merges_keys()
            ? fmt::format("first_value(row_key) OVER (PARTITION BY {} ORDER BY number)",
                          each(table.key_columns(), value))
            : "row_key";
    const std::string places = "route, step, number, source, unit, unit_index, deletes";
    return undoing.execute(fmt::format(
        R"(
        WITH taken AS (
            DELETE FROM {journal} WHERE ctid = ANY (ARRAY(
                SELECT entry.ctid
                FROM (SELECT route, min(step) AS step FROM {journal} WHERE {due}
                      GROUP BY route LIMIT {most}) hit,
                LATERAL (SELECT ctid FROM {journal} WHERE {route} AND step >= hit.step OFFSET 0) AS entry))
            RETURNING *)
        SELECT {places}, {due}, {key}::text COLLATE "C" AS key, old_row, new_row, written, {shape},
               format_version
        FROM {entries} ORDER BY key, number)",
        fmt::arg("journal", journal), fmt::arg("due", due), fmt::arg("most", kKeysAtOnce),
        fmt::arg("route", scope.with_route("hit.route")), fmt::arg("places", places),
        fmt::arg("key", key),
        fmt::arg("shape",
                 shape_of("coalesce(written, CASE WHEN NOT deletes THEN new_row END, '[]')",
                          undoing.columns)),
        fmt::arg("entries",
                 under_present_names("TABLE taken", places + ", sink_id, row_key, format_version",
                                     table.oid, undoing.all_columns))));
  }

  Result<> undo_entries(const Reply& taken) const {
    Restorer restorer{.undoing = undoing, .takes_turns = stepwise};
    for (const Table::Column& column : table.columns) restorer.written.insert(column.name);
    // Whether entries of a shape wrote a column that the sink has since stopped writing.
    std::map<std::string_view, bool> wrote_others;
    const bool edits_rows = undoing.traits.edits_rows();
    std::vector<Entry> entries;
    entries.reserve(taken.size());
    for (int i = 0; i < taken.size(); ++i) {
      const auto [shape, is_new] = wrote_others.try_emplace(taken.text(i, 12));
      if (is_new) {
        for (const StoredColumn& column : columns_in(shape->first, undoing.columns)) {
          restorer.written.insert(column.name);
          shape->second |= table.find(column.name) == nullptr;
        }
      }
      entries.push_back({taken.integer(i, 0), taken.integer(i, 1), taken.integer(i, 2),
                         taken.text(i, 3), Position{taken.integer(i, 4), taken.integer(i, 5)},
                         taken.boolean(i, 6), taken.boolean(i, 7), taken.text(i, 8),
                         taken.text(i, 9), taken.text(i, 10), taken.text(i, 11),
                         /*leaves_traces=*/shape->second || edits_rows,
                         /*revises=*/taken.integer(i, 13) == Journal::kRevisionFormat});
    }
    const auto can_be_repeated = [](const Entry& entry) {
      return entry.orphaned || entry.deletes || !entry.new_row.empty();
    };
    if ((edits_rows || table.merges_keys()) && std::ranges::all_of(entries, can_be_repeated)) {
      return undo_all_and_repeat(entries, restorer);
    }
    const UndoPlan plan = plan_undo(entries, table.rule, TRY(rank(entries)));
    TRY(restorer.carry_out(plan));
    return put_back(plan.entries);
  }

  // Only the table knows what it makes of a row. So each key goes back to a row that it has held,
  // and the surviving entries are written again.
  Result<> undo_all_and_repeat(std::vector<Entry>& entries, const Restorer& restorer) const {
    std::vector<std::vector<Entry>> rounds;  // Each key's first survivor, its second, and so on.
    std::map<std::string_view, std::size_t> survivors;
    std::map<std::string_view, std::string> last_rows;  // For the user's own columns.
    for (Entry& entry : entries) {
      if (entry.deletes && !entry.new_row.empty()) last_rows[entry.key] = entry.new_row;
      if (entry.orphaned) continue;
      const std::size_t turn = survivors[entry.key]++;
      if (turn == rounds.size()) rounds.emplace_back();
      rounds[turn].push_back(entry);
      entry.orphaned = true;
    }
    if (!rounds.empty()) {
      auto present = TRY(restorer.read_rows(keys_of(rounds.front())));
      for (std::size_t i = 0; i < present.size(); ++i) {
        if (!present[i].empty()) last_rows[rounds.front()[i].key] = std::move(present[i]);
      }
    }
    TRY(restorer.carry_out(plan_undo(entries, table.rule, TRY(rank(entries)))));

    for (std::vector<Entry>& round : rounds) {
      const auto found = TRY(restorer.read_rows(keys_of(round)));
      std::vector<std::string_view> deletes;
      std::map<bool, std::vector<std::string_view>> writes;  // By whether they revise.
      std::map<bool, std::vector<std::string_view>> others;
      for (std::size_t i = 0; i < round.size(); ++i) {
        Entry& entry = round[i];
        entry.step = entry.number - 1;  // One of its own.
        entry.old_row = found[i];
        if (entry.deletes) {
          entry.new_row = found[i];
          deletes.push_back(entry.key);
        } else {
          writes[entry.revises].push_back(entry.new_row);
          others[entry.revises].push_back(last_rows[entry.key]);
        }
      }
      TRY(restorer.delete_rows(deletes));
      TRY(restorer.upsert_rows(writes[false], others[false], table.rule));
      TRY(restorer.upsert_rows(writes[true], others[true], table.rule.for_revisions()));
      TRY(put_back(round));
    }
    return {};
  }

  static std::vector<std::string_view> keys_of(std::span<const Entry> entries) {
    std::vector<std::string_view> keys;
    for (const Entry& entry : entries) keys.push_back(entry.key);
    return keys;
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
    return table.rule.rank(undoing.connection,
                           fmt::format("SELECT ordinal - 1, {} FROM {} WHERE image <> ''",
                                       each(table.rule.conditions, value), rows.relation()),
                           rows.parameters(), undoing.stop);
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
    add(
        "format", +[](const Entry& entry) -> std::int64_t {
          return entry.revises ? Journal::kRevisionFormat : 1;
        });
    add("row_key", +[](const Entry& entry) { return entry.key; });
    add("old_row", +[](const Entry& entry) { return entry.old_row; });
    add("new_row", +[](const Entry& entry) { return entry.new_row; });
    add("written", +[](const Entry& entry) { return entry.written; });
    TRY(undoing.execute(fmt::format(R"(
        INSERT INTO {} (sink_id, route, step, number, source, unit, unit_index, deletes,
                        format_version, row_key, old_row, new_row, written)
        SELECT {}, route, step, number, source, unit, unit_index, deletes = 1, format,
               row_key::jsonb, nullif(old_row, '')::jsonb, nullif(new_row, '')::jsonb,
               nullif(written, '')::jsonb FROM {})",
                                    journal, scope.sink_id, rows.relation()),
                        rows));
    return {};
  }
};

}  // namespace

Result<> undo(Connection& connection, const Table& table, const WriterScope& scope,
              std::string_view stream, Position surviving, const Log& log, std::stop_token stop) {
  const std::string orphaned = scope.after(stream, surviving);
  auto undone =
      Undoing::begin(connection, table, std::move(stop)).and_then([&](const Undoing& undoing) {
        return table.key.empty() ? remove_keyless_rows(undoing, scope, orphaned, log)
                                 : KeyedUndo{undoing, scope, orphaned}.run();
      });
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
