#include "sinks/postgres/rows/dead_letters.h"

#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "base/text/json.h"
#include "sinks/postgres/rows/statements.h"

namespace penstock::sinks::pg {
namespace {

constexpr std::string_view kDefinition = R"(
    pipeline text NOT NULL,
    sink text NOT NULL,
    target text NOT NULL,
    source text NOT NULL,
    unit bigint NOT NULL,
    unit_index bigint NOT NULL,
    sqlstate text NOT NULL,
    reason text NOT NULL,
    data jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    format_version integer NOT NULL DEFAULT 1,
    sink_id bigint NOT NULL,
    route bigint NOT NULL,
    number bigint NOT NULL,
    PRIMARY KEY (sink_id, source, unit, route, number))";

// A revision deletes rows whose own `_gs_op` does not say so.
std::string json_of(const Change& change) {
  const arrow::RecordBatch& rows = *change.batch->rows;
  std::string json = "{";
  for (int i = 0; i < rows.num_columns(); ++i) {
    if (i > 0) json += ',';
    append_json_string(json, rows.column_name(i));
    if (change.deletes && rows.column_name(i) == kOperationColumn) {
      json += R"(:"d")";
    } else {
      append_json_value(json += ':', *rows.column(i), change.row, JsonNul::kReplace);
    }
  }
  return json += '}';
}

// A stream's name in `overtaken_by`. The letter's own is empty, so that it may be renamed.
std::string overtaking_stream(std::string_view stream) {
  return fmt::format("CASE letter.source WHEN {0} THEN '' ELSE {0} END", quote_literal(stream));
}

}  // namespace

DeadLetters::DeadLetters(std::string pipeline, std::string sink, TableName target)
    : pipeline_(std::move(pipeline)),
      sink_(std::move(sink)),
      target_(std::move(target.table)),
      table_{std::move(target.schema), fmt::format("{}dead_letters", postgres::kOwnTablePrefix)} {}

Result<> DeadLetters::create(Connection& connection, std::stop_token stop) const {
  TRY(postgres::ensure_table(connection, table_, kDefinition, "dead letters", stop));
  if (TRY(follows_keys(connection, stop))) return {};
  const Reply owns = TRY(connection.execute(
      "SELECT pg_has_role(relowner, 'USAGE') FROM pg_catalog.pg_class WHERE oid = $1::regclass",
      {table_.quoted()}, stop));
  if (!owns.boolean(0, 0)) return {};
  TRY(connection.execute(
      fmt::format("ALTER TABLE {0} ADD row_key text COLLATE \"C\", "
                  "ADD overtaken_by jsonb NOT NULL DEFAULT '{{}}'; CREATE INDEX ON {0} (row_key)",
                  table_.quoted()),
      {}, stop));
  return {};
}

Result<> DeadLetters::add(Connection& connection, std::span<const Rejected> letters,
                          std::int64_t sink_id, std::int64_t step,
                          const std::vector<std::string>& key, std::stop_token stop) const {
  if (letters.empty()) return {};
  std::vector<Change> changes;
  std::vector<std::string_view> states;
  std::vector<std::string_view> reasons;
  std::vector<std::string> data;
  std::vector<std::string_view> row_keys;
  for (const auto& [change, reason, row_key] : letters) {
    row_keys.push_back(row_key ? *row_key : std::string_view());
    changes.push_back(change);
    states.emplace_back(reason.code);
    reasons.emplace_back(reason.message);
    data.push_back(json_of(change));
  }
  Incoming rows;
  rows.add_places(changes, routes_of(changes, key)).add("sqlstate", states).add("reason", reasons);
  rows.add("data", std::vector<std::string_view>(data.begin(), data.end()));
  rows.add("row_key", row_keys);
  const bool has_keys = TRY(follows_keys(connection, stop));
  TRY(connection.execute(
      fmt::format(R"(
          INSERT INTO {} (pipeline, sink, target, sink_id, number,
                          source, unit, unit_index, route, sqlstate, reason, data{})
          SELECT {}, {}, {}, {}, {} + ordinal,
                 source, unit, unit_index, route, sqlstate, reason, data::jsonb{} FROM {})",
                  table_.quoted(), has_keys ? ", row_key" : "", quote_literal(pipeline_),
                  quote_literal(sink_), quote_literal(target_), sink_id, step,
                  has_keys ? ", nullif(row_key, '')" : "", rows.relation()),
      rows.parameters(), stop));
  return {};
}

std::string DeadLetters::amendment(std::string_view joined, std::string_view condition,
                                   std::string_view values) const {
  return fmt::format(
      "WITH moved AS (DELETE FROM {0} AS letter {1} WHERE {2} RETURNING letter, {3} AS changes) "
      "INSERT INTO {0} SELECT amended.* FROM moved, jsonb_populate_record(letter, changes) amended",
      table_.quoted(), joined, condition, values);
}

Result<> DeadLetters::amend(Connection& connection, const std::string& condition,
                            const JsonObject& values, std::stop_token stop) const {
  TRY(connection.execute(amendment("", condition, "$1::jsonb"), {values.text()}, stop));
  return {};
}

Result<> DeadLetters::note_overtakers(Connection& connection, const WriterScope& scope,
                                      const std::string& stream, std::span<const Overtaker> rows,
                                      std::stop_token stop) const {
  if (rows.empty() || !TRY(follows_keys(connection, stop))) return {};
  std::vector<std::string_view> keys;
  std::vector<std::int64_t> units;
  std::vector<std::int64_t> indexes;
  std::vector<std::int64_t> numbers;
  for (const Overtaker& row : rows) {
    keys.emplace_back(row.row_key);
    units.push_back(row.position.unit);
    indexes.push_back(row.position.index);
    numbers.push_back(row.follows);
  }
  Incoming incoming;
  incoming.add("its_key", keys).add("its_unit", units).add("its_index", indexes);
  incoming.add("follows", numbers);
  // History writes a stream's rows out of order, so within a stream their places decide.
  const std::string hits = fmt::format(
      R"(USING (SELECT source, unit, route, number, min(ARRAY[its_unit, its_index]) AS place
                FROM {0} AS letter JOIN {1} ON row_key = its_key
                WHERE {2} AND NOT overtaken_by ? {3} AND CASE source
                    WHEN {4} THEN (unit, unit_index, number) <= (its_unit, its_index, follows)
                    ELSE number <= follows END
                GROUP BY 1, 2, 3, 4) AS hit)",
      table_.quoted(), incoming.relation(), scope.all(), overtaking_stream(stream),
      quote_literal(stream));
  const std::string is_hit = fmt::format(
      "(sink_id, letter.source, letter.unit, letter.route, letter.number) = "
      "({}, hit.source, hit.unit, hit.route, hit.number)",
      scope.sink_id);
  const std::string values = fmt::format(
      "jsonb_build_object('overtaken_by', overtaken_by || jsonb_build_object({}, place))",
      overtaking_stream(stream));
  TRY(connection.execute(amendment(hits, is_hit, values), incoming.parameters(), stop));
  return {};
}

Result<Batch> DeadLetters::withdraw(Connection& connection, const WriterScope& scope,
                                    const Batch& rows, std::stop_token stop) const {
  const std::vector<Change> changes = changes_of({&rows, 1});
  const std::vector<std::string> data(std::from_range, changes | std::views::transform(json_of));
  Incoming incoming;
  incoming.add_places(changes, std::vector<std::int64_t>(changes.size()));
  incoming.add("data", std::vector<std::string_view>(data.begin(), data.end()));
  const std::string is_letter = fmt::format(
      "(sink_id, letter.source, letter.unit, letter.unit_index, letter.data) = "
      "({}, incoming.source, incoming.unit, incoming.unit_index, incoming.data::jsonb)",
      scope.sink_id);
  const Reply others = TRY(connection.execute(
      fmt::format("WITH gone AS (DELETE FROM {0} AS letter USING {1} WHERE {2}) "
                  "SELECT ordinal - 1 FROM {1} "
                  "WHERE NOT EXISTS (SELECT FROM {0} AS letter WHERE {2}) ORDER BY 1",
                  table_.quoted(), incoming.relation(), is_letter),
      incoming.parameters(), stop));
  std::vector<std::int32_t> kept(others.size());
  for (int i = 0; i < others.size(); ++i) kept[i] = static_cast<std::int32_t>(others.integer(i, 0));
  return rows.take(kept);
}

Result<> DeadLetters::undo(Connection& connection, const WriterScope& scope,
                           std::string_view stream, Position surviving,
                           std::stop_token stop) const {
  TRY(remove(connection, scope.after(stream, surviving), stop));
  if (!TRY(follows_keys(connection, stop))) return {};
  const std::string name = overtaking_stream(stream);
  TRY(connection.execute(
      amendment("",
                fmt::format("{} AND overtaken_by -> {} > '[{}, {}]'", scope.all(), name,
                            surviving.unit, surviving.index),
                fmt::format("jsonb_build_object('overtaken_by', overtaken_by - {})", name)),
      {}, stop));
  return {};
}

Result<bool> DeadLetters::has_any(Connection& connection, const WriterScope& scope,
                                  std::stop_token stop) const {
  if (!TRY(is_usable(connection, stop))) return false;
  const std::string any =
      fmt::format("SELECT FROM {} WHERE {} LIMIT 1", table_.quoted(), scope.all());
  return TRY(connection.execute(any, {}, stop)).size() > 0;
}

Result<bool> DeadLetters::follows_keys(Connection& connection, std::stop_token stop) const {
  const Reply found = TRY(connection.execute(
      "SELECT FROM pg_catalog.pg_attribute WHERE attrelid = to_regclass($1) AND "
      "attname = 'overtaken_by' AND has_table_privilege(attrelid, 'SELECT') AND "
      "has_table_privilege(attrelid, 'DELETE') AND has_table_privilege(attrelid, 'INSERT')",
      {table_.quoted()}, stop));
  return found.size() > 0;
}

Result<bool> DeadLetters::is_usable(Connection& connection, std::stop_token stop) const {
  const Reply usable =
      TRY(connection.execute("SELECT has_table_privilege(to_regclass($1), 'SELECT') AND "
                             "has_table_privilege(to_regclass($1), 'DELETE')",
                             {table_.quoted()}, stop));
  return usable.boolean(0, 0);
}

Result<> DeadLetters::remove(Connection& connection, const std::string& condition,
                             std::stop_token stop) const {
  if (!TRY(is_usable(connection, stop))) return {};
  TRY(connection.execute(fmt::format("DELETE FROM {} WHERE {}", table_.quoted(), condition), {},
                         stop));
  return {};
}

}  // namespace penstock::sinks::pg
