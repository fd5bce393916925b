#include "sinks/postgres/undo/journal.h"

#include <algorithm>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include "sinks/postgres/rows/rejection.h"
#include "sinks/postgres/rows/statements.h"
#include "sinks/postgres/undo/image.h"

namespace penstock::sinks::pg {
namespace {

constexpr std::string_view kDefinition = R"(
    sink_id bigint NOT NULL,
    route bigint NOT NULL,
    step bigint NOT NULL,
    number bigint NOT NULL,
    unit bigint NOT NULL,
    unit_index bigint NOT NULL,
    format_version integer NOT NULL DEFAULT 1,
    deletes boolean NOT NULL DEFAULT false,
    source text COLLATE "C" NOT NULL,
    row_key jsonb,
    old_row jsonb,
    new_row jsonb,
    written jsonb,
    row_table oid,
    row_address tid,
    PRIMARY KEY (route, step, number, sink_id))";

// What an entry's `new_row` holds.
enum Content : std::uint8_t { kNothing, kIncomingRow, kDeletedRow };

bool is_final(const Change& change, const connector::Checkpoint& floor) {
  return change.position() <= floor.at(change.batch->stream).through;
}

}  // namespace

TableName Journal::table_in(const std::string& schema) {
  return {schema, fmt::format("{}journal", postgres::kOwnTablePrefix)};
}

Result<> Journal::create(Connection& connection, const std::string& schema, std::stop_token stop) {
  const TableName name = table_in(schema);
  if (TRY(postgres::ensure_table(connection, name, kDefinition, "journal", stop))) {
    TRY(connection.execute(fmt::format("CREATE INDEX ON {} (sink_id, source, unit)", name.quoted()),
                           {}, stop));
  }
  return {};
}

Journal::Journal(Table table, WriterScope scope)
    : table_(std::move(table)), scope_(scope), journal_(table_in(table_.name.schema).quoted()) {}

// Keys that are one in the table need one route, which only a sole writer is free to choose.
Result<std::vector<std::int64_t>> Journal::routes(Connection& connection, Changes changes,
                                                  std::stop_token stop) const {
  if (scope_.writers > 1 || !table_.merges_keys()) return routes_of(changes, table_.key);
  const Incoming keys(table_.key_columns(), changes);
  const Reply hashes = TRY(connection.execute(
      fmt::format("SELECT hash_record_extended(ROW({}), 0) & {} FROM {} ORDER BY ordinal",
                  incoming_key(table_), INT64_MAX, keys.relation()),
      keys.parameters(), stop));
  std::vector<std::int64_t> found;
  found.reserve(hashes.size());
  for (int row = 0; row < hashes.size(); ++row) found.push_back(hashes.integer(row, 0));
  return found;
}

Result<Journal::Parts> Journal::divide(Connection& connection, Changes changes,
                                       const WriterState& state, std::stop_token stop) const {
  const connector::Checkpoint& floor = state.floor;
  Parts parts;
  for (const Change& change : changes) {
    (is_final(change, floor) ? parts.plain : parts.journalled).push_back(change);
  }
  // Only another stream, or history, can write a final row over one that is not.
  const auto is_history = [&](const Change& change) {
    return table_.takes_late_rows() &&
           change.position() <= state.checkpoint.at(change.batch->stream).through;
  };
  if (table_.key.empty() || parts.plain.empty() ||
      (floor.size() == 1 && !is_history(parts.plain.front()))) {
    return parts;
  }
  if (parts.journalled.empty()) {
    const std::string any = fmt::format("SELECT FROM {} WHERE {} LIMIT 1", journal_, scope_.all());
    if (TRY(connection.execute(any, {}, stop)).size() == 0) return parts;
  }

  const std::vector<std::int64_t> routes = TRY(this->routes(connection, changes, stop));
  const Reply found = TRY(connection.execute(
      fmt::format("SELECT wanted FROM (SELECT DISTINCT unnest($1)) AS routes (wanted), "
                  "LATERAL (SELECT FROM {} WHERE {} LIMIT 1) AS entry",
                  journal_, scope_.with_route("wanted")),
      {postgres::ArrayParameter::of_integers(routes)}, stop));
  absl::flat_hash_set<std::int64_t> unsettled;
  for (int row = 0; row < found.size(); ++row) unsettled.insert(found.integer(row, 0));
  parts = {};
  for (std::size_t i = 0; i < changes.size(); ++i) {
    if (!is_final(changes[i], floor)) unsettled.insert(routes[i]);
    (unsettled.contains(routes[i]) ? parts.journalled : parts.plain).push_back(changes[i]);
  }
  return parts;
}

std::vector<Changes> Journal::steps(Changes changes, const connector::Checkpoint& floor,
                                    const TableTraits& traits) const {
  if (traits.before.empty() && !traits.second_index && !table_.merges_keys()) return {changes};
  std::vector<Changes> blocks;
  for (Changes rest = changes; !rest.empty(); rest = rest.subspan(blocks.back().size())) {
    const Change& first = rest.front();
    const auto is_apart = [&](const Change& change) {
      if (is_final(first, floor)) return !is_final(change, floor);
      return change.batch->stream != first.batch->stream ||
             change.position().unit != first.position().unit;
    };
    blocks.emplace_back(rest.begin(), std::ranges::find_if(rest, is_apart));
  }
  return blocks;
}

// Of final changes in a row, only the outcome matters. This keeps the journal small while one
// stream backfills over the keys of another that is live.
std::vector<Change> Journal::without_superseded(Changes changes, const connector::Checkpoint& floor,
                                                const TableTraits& traits) const {
  if (!table_.rule.conditions.empty() || table_.merges_keys() ||
      (traits.edits_rows() && !table_.deduplicate)) {
    return {changes.begin(), changes.end()};
  }
  std::vector<Change> kept;
  while (!changes.empty()) {
    const bool final = is_final(changes.front(), floor);
    const Changes run(changes.begin(), std::ranges::find_if(changes, [&](const Change& change) {
                        return is_final(change, floor) != final;
                      }));
    if (final) {
      const Round net = net_round(run, group_by_key(run, table_.key), table_.rule, {});
      kept.append_range(pick(run, net.deletes));
      kept.append_range(pick(run, net.writes));
    } else {
      kept.append_range(run);
    }
    changes = changes.subspan(run.size());
  }
  return kept;
}

Result<> Journal::record(Connection& connection, Changes changes,
                         const connector::Checkpoint& floor, const TableTraits& traits,
                         std::int64_t step, std::stop_token stop) const {
  const std::vector<Change> entries = without_superseded(changes, floor, traits);
  // With one stream, an undo that reaches a step orphans each key's last change in it, so that row
  // is never written again. Most keys have no other.
  const bool needs_last = floor.size() > 1 || table_.takes_late_rows();
  std::vector<std::int64_t> opens(entries.size());
  std::vector<std::int64_t> deletes(entries.size());
  std::vector<std::int64_t> contents(entries.size(), kNothing);
  for (const auto& group : group_by_key(entries, table_.key)) {
    opens[group.front()] = 1;
    bool deleted = false;
    for (const std::size_t i : group) {
      if (entries[i].deletes) {
        deletes[i] = 1;
        if (!std::exchange(deleted, true)) contents[i] = kDeletedRow;
      } else if (needs_last || i != group.back()) {
        contents[i] = kIncomingRow;
      }
    }
  }

  const auto keys = table_.key_columns();
  const auto& sent = std::ranges::contains(contents, kIncomingRow) ? table_.columns : keys;
  Incoming rows(sent, entries);
  rows.add_places(entries, TRY(routes(connection, entries, stop)));
  rows.add("opens", opens).add("deletes", deletes).add("content", contents);
  const auto name = [](const auto& column) { return quote_literal(column.name); };
  // The table's user may add or drop columns of their own at any time.
  const auto stored = TRY(postgres::describe_columns(connection, table_.oid, stop));
  TRY(connection.execute(
      fmt::format(
          R"(
          INSERT INTO {journal} (sink_id, route, step, number, source, unit, unit_index, deletes,
                                 format_version, row_key, old_row, new_row, written)
          SELECT {sink}, route, {step}, {step} + ordinal, source, unit, unit_index, deletes = 1,
                 {format}, {key}, CASE opens WHEN 1 THEN found.image END,
                 CASE content WHEN {incoming_row} THEN {new} WHEN {deleted_row} THEN found.image END,
                 (SELECT to_jsonb(ARRAY[{written}]) || jsonb_build_array({layout}))
          FROM {rows} LEFT JOIN LATERAL (
              SELECT {old} AS image FROM {table} AS stored
              WHERE (incoming.opens = 1 OR incoming.content = {deleted_row}) AND {same_key}
              LIMIT 1) AS found ON true)",
          fmt::arg("journal", journal_), fmt::arg("sink", scope_.sink_id), fmt::arg("step", step),
          fmt::arg("format", table_.revised_columns ? kRevisionFormat : 1),
          fmt::arg("key", image_of_incoming(keys)), fmt::arg("incoming_row", int{kIncomingRow}),
          fmt::arg("deleted_row", int{kDeletedRow}), fmt::arg("new", image_of_incoming(sent)),
          fmt::arg("rows", rows.relation()), fmt::arg("old", image_of_stored(stored)),
          fmt::arg("written", each(table_.columns, name)), fmt::arg("table", table_.name.quoted()),
          fmt::arg("same_key", same_key(table_)),
          fmt::arg("layout", layout_of(table_.oid, stored))),
      rows.parameters(), stop));
  return {};
}

Result<std::int64_t> Journal::record_written(Connection& connection, const std::string& statement,
                                             const Incoming& rows, std::string_view ordinal,
                                             std::int64_t step, std::stop_token stop) const {
  std::vector<StoredColumn> written;
  written.reserve(table_.columns.size());
  for (const Table::Column& column : table_.columns) written.push_back(column.stored);
  const auto stored = TRY(postgres::describe_columns(connection, table_.oid, stop));
  const Reply recorded = TRY(connection.execute(
      fmt::format(R"(
          WITH written AS ({write} RETURNING stored.tableoid AS tab, stored.ctid AS address,
                                             {image} AS image, {ordinal}::bigint AS own)
          INSERT INTO {journal} (sink_id, route, step, number, source, unit, unit_index,
                                 new_row, row_table, row_address, written)
          SELECT {sink}, route, {step}, {step} + ordinal, source, unit, unit_index,
                 image, tab, address, jsonb_build_array(
                     pg_current_xact_id()::xid, pg_relation_filenode(tab), (SELECT {layout}))
          FROM (SELECT *, coalesce(own, row_number() OVER ()) AS ordinal FROM written) AS written
          JOIN {rows} USING (ordinal))",
                  fmt::arg("write", statement), fmt::arg("ordinal", ordinal),
                  fmt::arg("image", image_of_stored(written)), fmt::arg("journal", journal_),
                  fmt::arg("sink", scope_.sink_id), fmt::arg("step", step),
                  fmt::arg("rows", rows.relation()),
                  fmt::arg("layout", layout_of(table_.oid, stored))),
      rows.parameters(), stop));
  return recorded.affected_rows();
}

Result<> Journal::insert_and_record(Connection& connection, Changes changes, std::int64_t step,
                                    std::stop_token stop) const {
  Incoming rows(table_.columns, changes);
  rows.add_places(changes, routes_of(changes, table_.key));
  const std::int64_t recorded =
      TRY(record_written(connection, insert_statement(table_, rows), rows, "NULL", step, stop));
  const auto in_first_unit = [&](const Change& change) {
    return change.batch == changes.front().batch &&
           change.position().unit == changes.front().position().unit;
  };
  if (recorded == std::ssize(changes) || std::ranges::all_of(changes, in_first_unit)) {
    return {};
  }
  // As a rejection, this has the rows written again in smaller pieces.
  return reject("a trigger skipped some rows, so the blocks of the others are unknown");
}

Result<> Journal::prune(Connection& connection, const connector::Checkpoint& floor,
                        std::stop_token stop) const {
  if (floor.empty()) return {};
  const std::string final = final_by(floor);
  // A key keeps its entries from the first step that is not wholly final.
  const std::string statement =
      table_.key.empty()
          ? fmt::format("DELETE FROM {} WHERE {} AND {}", journal_, scope_.all(), final)
          : fmt::format(R"(
          DELETE FROM {0} WHERE ctid = ANY (ARRAY(
              SELECT entry.ctid FROM (SELECT DISTINCT route FROM {0} WHERE {1} AND {2}) AS due,
              LATERAL (SELECT ctid FROM {0} WHERE {3} AND step < coalesce(
                           (SELECT step FROM {0} WHERE {3} AND NOT {2} ORDER BY step LIMIT 1), {4})
                       OFFSET 0) AS entry)))",
                        journal_, scope_.all(), final, scope_.with_route("due.route"), INT64_MAX);
  TRY(connection.execute(statement, {}, stop));
  return {};
}

}  // namespace penstock::sinks::pg
