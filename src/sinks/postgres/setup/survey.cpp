#include "sinks/postgres/setup/survey.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "connector/checkpoint_json.h"
#include "sinks/postgres/setup/storage.h"
#include "sinks/postgres/undo/image.h"
#include "sinks/postgres/undo/undo.h"

namespace penstock::sinks::pg {
namespace {

using postgres::Connection;
using postgres::Reply;

Result<bool> was_created_by_penstock(Connection& connection, const postgres::TableName& name,
                                     std::int64_t oid, std::stop_token stop) {
  const std::string registry =
      postgres::TableName{name.schema, fmt::format("{}tables", postgres::kOwnTablePrefix)}.quoted();
  const Reply readable = TRY(connection.execute(
      "SELECT has_table_privilege(to_regclass($1), 'SELECT')", {registry}, stop));
  if (!readable.boolean(0, 0)) return false;
  const std::string query = fmt::format("SELECT FROM {} WHERE table_oid = $1::oid", registry);
  return TRY(connection.execute(query, {oid}, stop)).size() > 0;
}

// A position stays behind when its table is moved with SET SCHEMA.
Result<> check_was_not_moved(Connection& connection, const postgres::TableName& name,
                             const postgres::TableName& positions, std::int64_t oid,
                             std::stop_token stop) {
  const Reply schemas = TRY(connection.execute(R"(
      SELECT nspname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
      WHERE relname = $1 AND nspname <> $2 AND has_schema_privilege(n.oid, 'USAGE')
        AND has_table_privilege(c.oid, 'SELECT'))",
                                               {positions.table, name.schema}, stop));
  for (int row = 0; row < schemas.size(); ++row) {
    const postgres::TableName there{std::string(schemas.text(row, 0)), positions.table};
    const std::string query =
        fmt::format("SELECT FROM {} WHERE target_oid = $1::oid", there.quoted());
    if (TRY(connection.execute(query, {oid}, stop)).size() == 0) continue;
    return fail(
        fmt::format("{} has been moved, and its position is in {}", name.quoted(), there.quoted()),
        fmt::format("move it back, or to have it filled again here, run TRUNCATE {};",
                    name.quoted()));
  }
  return {};
}

}  // namespace

Result<connector::Survey> survey(const Destination& to, bool starts_over, std::stop_token stop) {
  const Storage& storage = to.storage;
  if (storage.doubt && !starts_over) return std::unexpected(*storage.doubt);
  Connection connection(to.target);
  const postgres::TableName& name = to.table.name;
  // Two secrets may name one database in different ways.
  const Reply server = TRY(connection.execute(
      "SELECT extract(epoch FROM pg_postmaster_start_time()), current_database()", {}, stop));
  connector::Survey found{
      .destination = fmt::format("{} {} {}", server.text(0, 0), server.text(0, 1), name.quoted()),
      .table = name.quoted(),
      .can_undo_for_others = true};

  if (TRY(postgres::describe(connection, to.positions.table(), stop)))
    found.sinks = TRY(to.positions.beside(connection, storage, stop));
  if (storage.is_empty) return found;

  const std::int64_t oid = storage.oid;
  const bool has_position = std::ranges::contains(found.sinks, connector::StoredSink::Writes::kHere,
                                                  &connector::StoredSink::writes);
  if (!has_position) TRY(check_was_not_moved(connection, name, to.positions.table(), oid, stop));
  found.has_stray_rows = !has_position && TRY(was_created_by_penstock(connection, name, oid, stop));
  if (has_position || storage.sees_all_rows) found.way_to_empty = "run " + storage.emptying;
  return found;
}

Result<bool> rewind_other(const Destination& to, const connector::StoredSink& other,
                          const connector::Cursor& from, const connector::Rewind& rewind,
                          const Log& log, std::stop_token stop) {
  Connection connection(to.target, log);
  const std::string positions = to.positions.table().quoted();
  const std::string& stream = rewind.stream;
  return connection.transaction(stop, [&]() -> Result<bool> {
    const Reply writers = TRY(connection.execute(
        fmt::format(
            "SELECT sink_id, writer, checkpoint, undo_floor FROM {} WHERE pipeline = $1 AND "
            "sink = $2 AND shard = '' AND target_oid = $3::oid AND conflict_rule = $4 "
            "ORDER BY writer FOR UPDATE",
            positions),
        {other.pipeline, other.sink, to.table.oid, to.table.rule.text()}, stop));
    std::vector<connector::Checkpoint> checkpoints;
    bool stands_there = false;
    for (int row = 0; row < writers.size(); ++row) {
      const auto& own =
          checkpoints.emplace_back(TRY(connector::checkpoint_from_json(writers.text(row, 2))));
      auto floor = TRY(connector::checkpoint_from_json(writers.text(row, 3)));
      if (!own.contains(stream) || from.through < own.at(stream).through ||
          rewind.cursor.through < floor[stream].through) {
        return false;
      }
      stands_there |= connector::same_place(own.at(stream), from);
    }
    if (!stands_there || !to.table.can_undo || other.state.routing.key != to.table.key)
      return false;

    const WriterScope scope{.sink_id = writers.integer(0, 0)};
    TRY(connection.execute(std::string(kImageSettings), {}, stop));
    TRY(undo(connection, to.table, scope, stream, rewind.cursor.through, log, stop));
    TRY(to.dead_letters.remove(connection, scope.after(stream, rewind.cursor.through), stop));
    for (int row = 0; row < writers.size(); ++row) {
      connector::Cursor& cursor = checkpoints[row].at(stream);
      if (cursor.through <= rewind.cursor.through) continue;
      cursor = rewind.cursor;
      TRY(connection.execute(
          fmt::format("UPDATE {} SET checkpoint = $1 WHERE sink_id = $2 AND writer = $3",
                      positions),
          {connector::to_json(checkpoints[row]), scope.sink_id, writers.integer(row, 1)}, stop));
    }
    return true;
  });
}

}  // namespace penstock::sinks::pg
