#include "sinks/postgres/positions.h"

#include <map>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json.h"
#include "base/text.h"
#include "engine/checkpoint_json.h"

namespace penstock::sinks::pg {
namespace {

using postgres::Connection;
using postgres::Reply;

constexpr std::int64_t kFormatVersion = 1;

constexpr std::string_view kDefinition = R"(
    pipeline text NOT NULL,
    sink text NOT NULL,
    target text NOT NULL,
    shard text NOT NULL DEFAULT '',
    writer integer NOT NULL,
    format_version integer NOT NULL,
    target_oid regclass NOT NULL,
    epoch bigint NOT NULL,
    writer_count integer NOT NULL,
    routing_version integer NOT NULL,
    routing_key text NOT NULL,
    origin jsonb NOT NULL,
    checkpoint jsonb NOT NULL,
    newest_rows jsonb NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (pipeline, sink, target, shard, writer))";

std::unexpected<Error> superseded() {
  return fail(
      "another copy of this pipeline has started and taken over, or its position was removed",
      "run one copy of a pipeline at a time; give different pipelines different names");
}

// The unit of each stream's last row, as a JSON object.
std::string newest_rows_of(const std::vector<Batch>& batches) {
  std::map<std::string_view, std::int64_t> units;
  for (const Batch& batch : batches) units[batch.stream] = batch.positions.back().unit;
  std::string json = "{";
  for (const auto& [stream, unit] : units) {
    if (json.size() > 1) json += ',';
    append_json_string(json, stream);
    json += fmt::format(":{}", unit);
  }
  return json += '}';
}

}  // namespace

Positions::Positions(std::string pipeline, std::string sink, postgres::TableName target)
    : pipeline_(std::move(pipeline)),
      sink_(std::move(sink)),
      target_(std::move(target)),
      table_{target_.schema, fmt::format("{}positions", postgres::kOwnTablePrefix)} {}

Result<> Positions::check(Connection& connection, std::stop_token stop) const {
  if (!TRY(postgres::describe(connection, table_, stop))) {
    return postgres::check_can_create(connection, table_, stop);
  }
  TRY(postgres::check_privileges(connection, table_, {"SELECT", "INSERT", "UPDATE", "DELETE"},
                                 stop));
  const Reply newer = TRY(execute(connection,
                                  "SELECT format_version FROM {table} WHERE {mine} AND "
                                  "(format_version > $4 OR routing_version > $5)",
                                  {kFormatVersion, engine::Routing::kVersion}, stop));
  if (newer.size() == 0) return {};
  return fail(fmt::format("its position in {} was stored by a newer Penstock", table_.quoted()),
              "upgrade Penstock");
}

Result<> Positions::prepare(Connection& connection, std::stop_token stop) {
  TRY(postgres::ensure_table(connection, table_, kDefinition, "positions", stop));
  target_oid_ =
      TRY(connection.execute("SELECT $1::regclass::oid", {target_.quoted()}, stop)).integer(0, 0);
  constexpr std::string_view kRenamed =
      "pipeline = $1 AND sink = $2 AND target <> $3 AND target_oid = $4::oid";
  TRY(execute(
      connection,
      fmt::format(
          "DELETE FROM {{table}} WHERE {{mine}} AND EXISTS (SELECT FROM {{table}} WHERE {})",
          kRenamed),
      {target_oid_}, stop));
  TRY(execute(connection, fmt::format("UPDATE {{table}} SET target = $3 WHERE {}", kRenamed),
              {target_oid_}, stop));
  return {};
}

Result<engine::SinkState> Positions::take_over(Connection& connection, bool clear_state,
                                               bool target_is_empty, std::stop_token stop) {
  if (target_is_empty) {
    // For every sink of this table, since it may have rows again by the time they start.
    TRY(connection.execute(
        fmt::format("UPDATE {} SET checkpoint = '{{}}', newest_rows = '{{}}', epoch = epoch + 1, "
                    "target_oid = $2::oid WHERE target = $1 AND target_oid <> $2::oid",
                    table_.quoted()),
        {target_.table, target_oid_}, stop));
  }
  const Reply raised = TRY(
      execute(connection,
              "UPDATE {table} SET epoch = epoch + 1 WHERE {mine} RETURNING epoch, target_oid::oid",
              {}, stop));
  epoch_ = raised.size() > 0 ? raised.integer(0, 0) : 1;
  if (raised.size() > 0 && !clear_state) {
    if (raised.integer(0, 1) == target_oid_) return load(connection, stop);
    return fail(
        fmt::format("{} has rows, but is not the table that this sink wrote to", target_.quoted()),
        fmt::format("if it has all the old one's rows, run UPDATE {} SET target_oid = {}::regclass "
                    "WHERE target = {}; otherwise empty it, to have it filled again",
                    table_.quoted(), postgres::quote_literal(target_.quoted()),
                    postgres::quote_literal(target_.table)));
  }

  // A blank row holds the epoch until the first position is stored.
  engine::SinkState blank{.writers = {{}}};
  TRY(execute(connection, "DELETE FROM {table} WHERE {mine}", {}, stop));
  const Reply others = TRY(connection.execute(
      fmt::format("SELECT origin FROM {} WHERE pipeline = $1 AND origin <> '{{}}' "
                  "ORDER BY updated_at DESC LIMIT 1",
                  table_.quoted()),
      {pipeline_}, stop));
  if (others.size() > 0 && !clear_state) {
    blank.origin = TRY(engine::checkpoint_from_json(others.text(0, 0)));
  }
  TRY(insert(connection, blank, "{}", stop));
  return blank;
}

Result<Positions::Written> Positions::written(Connection& connection, std::stop_token stop) const {
  const Reply found = TRY(execute(connection, R"(
      SELECT count(*) > 0, bool_or(value::bigint > (checkpoint -> key ->> 'final_unit')::bigint)
      FROM {table}, jsonb_each_text(newest_rows) WHERE {mine} AND target_oid = $4::oid)",
                                  {target_oid_}, stop));
  return Written{found.boolean(0, 0), found.boolean(0, 1)};
}

Result<> Positions::store(Connection& connection, const engine::SinkState& state,
                          std::stop_token stop) const {
  TRY(postgres::lock_schema(connection, table_.schema, stop));
  const Reply old = TRY(execute(connection, R"(
      WITH old AS (DELETE FROM {table} WHERE {mine} AND epoch = $4 RETURNING newest_rows),
           newest AS (SELECT key, max(value::bigint) AS unit
                      FROM old, jsonb_each_text(newest_rows) GROUP BY key)
      SELECT (SELECT count(*) FROM old),
             (SELECT coalesce(jsonb_object_agg(key, unit), '{{}}') FROM newest))",
                                {epoch_}, stop));
  if (old.integer(0, 0) == 0) return superseded();
  return insert(connection, state, std::string(old.text(0, 1)), stop);
}

Result<> Positions::advance(Connection& connection, std::size_t writer,
                            const engine::Commit& commit, std::stop_token stop) const {
  const auto index = static_cast<std::int64_t>(writer);
  if (commit.rewind) {
    const Reply reached = TRY(
        execute(connection, R"(
        SELECT newest_rows ->> $6::text FROM {table}
        WHERE {mine} AND epoch = $4 AND writer = $5 AND (newest_rows ->> $6::text)::bigint > $7)",
                {epoch_, index, commit.rewind->stream, commit.rewind->cursor.through.unit}, stop));
    if (reached.size() > 0) return orphaned(*commit.rewind, reached.integer(0, 0));
  }
  const Reply moved =
      TRY(execute(connection, R"(
      UPDATE {table} SET checkpoint = $6, newest_rows = newest_rows || $7::jsonb, updated_at = now()
      WHERE {mine} AND epoch = $4 AND writer = $5 AND checkpoint = $8::jsonb)",
                  {epoch_, index, engine::to_json(commit.checkpoint),
                   newest_rows_of(commit.batches), engine::to_json(commit.previous)},
                  stop));
  if (moved.affected_rows() == 1) return {};
  TRY(settled(connection, writer, stop));
  return fail("the stored position is not the one last committed",
              "the database may have been restored or have failed over; start the pipeline again "
              "to resume from what it holds now");
}

Result<engine::Checkpoint> Positions::settled(Connection& connection, std::size_t writer,
                                              std::stop_token stop) const {
  const Reply stored = TRY(execute(
      connection,
      "SELECT checkpoint FROM {table} WHERE {mine} AND epoch = $4 AND writer = $5 FOR UPDATE",
      {epoch_, static_cast<std::int64_t>(writer)}, stop));
  if (stored.size() != 1) return superseded();
  return engine::checkpoint_from_json(stored.text(0, 0));
}

Result<Reply> Positions::execute(Connection& connection, std::string_view sql,
                                 std::vector<postgres::Parameter> parameters,
                                 std::stop_token stop) const {
  parameters.insert(parameters.begin(), {pipeline_, sink_, target_.table});
  return connection.execute(
      fmt::format(fmt::runtime(sql), fmt::arg("table", table_.quoted()),
                  fmt::arg("mine", "pipeline = $1 AND sink = $2 AND target = $3 AND shard = ''")),
      parameters, stop);
}

Result<> Positions::insert(Connection& connection, const engine::SinkState& state,
                           const std::string& newest_rows, std::stop_token stop) const {
  const std::int64_t count = std::ssize(state.writers);
  for (std::int64_t writer = 0; writer < count; ++writer) {
    TRY(execute(connection, R"(
        INSERT INTO {table} (pipeline, sink, target, writer, format_version, epoch, writer_count,
                             routing_version, routing_key, origin, checkpoint, newest_rows,
                             target_oid)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13::oid))",
                {writer, kFormatVersion, epoch_, count, engine::Routing::kVersion,
                 fmt::to_string(fmt::join(state.routing.key, ",")), engine::to_json(state.origin),
                 engine::to_json(state.writers[writer]), newest_rows, target_oid_},
                stop));
  }
  return {};
}

Result<engine::SinkState> Positions::load(Connection& connection, std::stop_token stop) const {
  const Reply rows =
      TRY(execute(connection,
                  "SELECT writer_count, routing_key, origin, checkpoint FROM {table} "
                  "WHERE {mine} ORDER BY writer",
                  {}, stop));
  if (rows.integer(0, 0) != rows.size()) {
    return fail(fmt::format("{} holds the positions of {} of its {} writers", table_.quoted(),
                            rows.size(), rows.integer(0, 0)),
                "restore the missing rows from a backup, or start over with --clear-state");
  }
  engine::SinkState state{.origin = TRY(engine::checkpoint_from_json(rows.text(0, 2)))};
  state.routing.writers = static_cast<std::size_t>(rows.size());
  if (!rows.text(0, 1).empty()) {
    for (const auto column : split(rows.text(0, 1), ',')) state.routing.key.emplace_back(column);
  }
  for (int row = 0; row < rows.size(); ++row) {
    state.writers.push_back(TRY(engine::checkpoint_from_json(rows.text(row, 3))));
  }
  return state;
}

std::unexpected<Error> Positions::orphaned(const engine::Rewind& rewind,
                                           std::int64_t newest_unit) const {
  const std::int64_t surviving = rewind.cursor.through.unit;
  return fail(
      fmt::format(
          "a reorganisation of source '{}' orphaned the blocks after {}, and {} has rows of "
          "blocks up to {}; undoing written rows is not supported",
          rewind.stream, surviving, target_.quoted(), newest_unit),
      fmt::format(
          "drop the table to have it filled again. Or, if no two blocks write the same key, "
          "delete its rows of blocks after {0}, then run UPDATE {1} SET newest_rows = "
          "jsonb_set(newest_rows, ARRAY[{2}], '{0}') WHERE pipeline = {3} AND sink = {4}; "
          "and start again. Set `confirmations` on the source to stay behind forks",
          surviving, table_.quoted(), postgres::quote_literal(rewind.stream),
          postgres::quote_literal(pipeline_), postgres::quote_literal(sink_)));
}

}  // namespace penstock::sinks::pg
