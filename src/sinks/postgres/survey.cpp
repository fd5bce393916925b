#include "sinks/postgres/survey.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "sinks/postgres/opening.h"
#include "sinks/postgres/storage.h"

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

}  // namespace

Result<engine::Survey> survey(const Destination& to, bool starts_over, std::stop_token stop) {
  Connection connection(to.target);
  const postgres::TableName& name = to.table.name;
  // Two secrets may name one database in different ways.
  const Reply server = TRY(connection.execute(
      "SELECT extract(epoch FROM pg_postmaster_start_time()), current_database()", {}, stop));
  engine::Survey found{
      .destination = fmt::format("{} {} {}", server.text(0, 0), server.text(0, 1), name.quoted()),
      .table = name.quoted()};

  const auto table = TRY(postgres::describe(connection, name, stop));
  const std::int64_t oid = table ? table->oid : 0;
  const bool is_empty = !table || TRY(is_known_empty(connection, name, stop));
  if (TRY(postgres::describe(connection, to.positions.table(), stop))) {
    const bool was_truncated =
        table &&
        TRY(inspect_storage(connection, name, oid, to.positions.table(), starts_over, stop))
            .was_truncated;
    found.sinks = TRY(to.positions.beside(connection, oid, is_empty, was_truncated, stop));
  }
  if (is_empty) return found;

  const bool has_position = std::ranges::contains(found.sinks, engine::StoredSink::Writes::kHere,
                                                  &engine::StoredSink::writes);
  found.has_stray_rows = !has_position && TRY(was_created_by_penstock(connection, name, oid, stop));
  found.way_to_empty =
      fmt::format("{} {};", table->is_table ? "TRUNCATE" : "DELETE FROM", name.quoted());
  // A role that cannot see that the table is empty is told so by the lack of a position.
  const Reply sees_all = TRY(connection.execute(
      "SELECT has_any_column_privilege($1::oid, 'SELECT') AND NOT row_security_active($1::oid)",
      {oid}, stop));
  if (!sees_all.boolean(0, 0)) {
    found.way_to_empty +=
        fmt::format(" DELETE FROM {} WHERE target_oid = {}::regclass;",
                    to.positions.table().quoted(), postgres::quote_literal(name.quoted()));
    if (!has_position) found.way_to_empty.clear();
  }
  return found;
}

}  // namespace penstock::sinks::pg
