#include "sinks/postgres/setup/survey.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "sinks/postgres/client.h"

namespace penstock::sinks::pg {
namespace {

// The positions in the table, and the pipeline's others. One that cannot be read is left out.
Result<std::vector<connector::StoredSink>> stored_sinks(Connection& connection,
                                                        const Destination& to,
                                                        std::stop_token stop) {
  const Reply rows =
      TRY(connection.execute(fmt::format(R"(
      SELECT checkpoint, origin, definitions, routing_key, pipeline, sink, shard, sink_id,
             target_oid = $3::oid, target = $2, count(*) OVER (PARTITION BY pipeline, sink, target, shard)
      FROM {} WHERE pipeline = $1 OR target = $2 OR target_oid = $3::oid
      ORDER BY pipeline, sink, target, shard, writer)",
                                         to.positions.table().quoted()),
                             {to.positions.pipeline(), to.table.name.table, to.storage.oid}, stop));
  std::vector<connector::StoredSink> sinks;
  for (int row = 0, writers = 0; row < rows.size(); row += writers) {
    writers = static_cast<int>(rows.integer(row, 10));
    auto state = state_in(rows, row, writers);
    if (!state) continue;
    const bool is_this_table = rows.boolean(row, 8);
    const bool is_here = is_this_table || rows.boolean(row, 9);
    if (is_here && (is_this_table ? to.storage.was_truncated : to.storage.is_empty))
      std::ranges::fill(state->writers, connector::Checkpoint());
    using enum connector::StoredSink::Writes;
    sinks.push_back(
        {.pipeline = std::string(rows.text(row, 4)),
         .sink = std::string(rows.text(row, 5)),
         .shard = std::string(rows.text(row, 6)),
         .writes = is_here ? kHere : kElsewhere,
         .state = *std::move(state),
         .way_to_forget = fmt::format("run UPDATE {} SET definitions = '{{}}' WHERE sink_id = {};",
                                      to.positions.table().quoted(), rows.integer(row, 7))});
  }
  return sinks;
}

// A position stays behind when its table is moved with SET SCHEMA.
Result<> check_was_not_moved(Connection& connection, const TableName& name,
                             const TableName& positions, std::int64_t oid, std::stop_token stop) {
  const Reply schemas = TRY(connection.execute(R"(
      SELECT nspname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
      WHERE relname = $1 AND nspname <> $2 AND has_schema_privilege(n.oid, 'USAGE')
        AND has_table_privilege(c.oid, 'SELECT'))",
                                               {positions.table, name.schema}, stop));
  for (int row = 0; row < schemas.size(); ++row) {
    const TableName there{std::string(schemas.text(row, 0)), positions.table};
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
  const TableName& name = to.table.name;
  // Two secrets may name one database in different ways.
  const Reply server = TRY(connection.execute(
      "SELECT extract(epoch FROM pg_postmaster_start_time()), current_database()", {}, stop));
  connector::Survey found{
      .destination = fmt::format("{} {} {}", server.text(0, 0), server.text(0, 1), name.quoted()),
      .table = name.quoted(),
      .can_undo_for_others = !to.aggregate};

  if (TRY(postgres::exists(connection, to.positions.table(), stop)))
    found.sinks = TRY(stored_sinks(connection, to, stop));
  if (storage.is_empty) return found;

  const bool has_position = std::ranges::contains(found.sinks, connector::StoredSink::Writes::kHere,
                                                  &connector::StoredSink::writes);
  if (!has_position)
    TRY(check_was_not_moved(connection, name, to.positions.table(), storage.oid, stop));
  found.has_stray_rows =
      !has_position && !TRY(postgres::created_for(connection, name, stop)).empty();
  if (has_position || storage.sees_all_rows) found.way_to_empty = "run " + storage.emptying;
  return found;
}

}  // namespace penstock::sinks::pg
