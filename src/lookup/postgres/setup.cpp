#include "lookup/postgres/setup.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "base/text/text.h"
#include "lookup/postgres/change_log.h"
#include "lookup/postgres/values.h"
#include "postgres/binary_format.h"

namespace penstock::lookup::pg {
namespace {

using postgres::Connection;
using postgres::quote_name;

constexpr std::string_view kPurpose = "dynamic table";

Result<> check_key_column(Connection& connection, const Layout& layout,
                          const postgres::TableDescription& table, std::stop_token stop) {
  const auto* column = table.find(layout.column);
  if (column == nullptr) {
    std::vector<std::string> names;
    names.reserve(table.columns.size());
    for (const auto& each : table.columns) names.push_back(each.name);
    return fail(fmt::format("the table {} has no column '{}'", layout.name.quoted(), layout.column),
                "set 'column' to the one that holds the keys; " + suggest(layout.column, names));
  }
  auto trial = connection.execute(
      fmt::format("SELECT FROM {} WHERE {} LIMIT 0", layout.from(), layout.has_exactly("''")), {},
      stop);
  constexpr std::string_view kNoSuchOperator = "42883";
  if (trial) return {};
  if (trial.error().code != kNoSuchOperator) return std::unexpected(std::move(trial).error());
  return fail(fmt::format("the column '{}' of {} has type {}, but keys are text", layout.column,
                          layout.name.quoted(), column->type_name),
              "use a text column, or a view that casts this one to text");
}

Result<> check_from_column(const Layout& layout, const postgres::TableDescription& table) {
  constexpr std::array<postgres::TypeOid, 4> kNumbers{20, 21, 23, 1700};  // The integers, numeric.
  const auto* column = table.find(layout.from_column);
  if (column == nullptr) {
    return fail(fmt::format("the table {} has no column '{}', which backfill_from_column names",
                            layout.name.quoted(), layout.from_column),
                fmt::format("ALTER TABLE {} ADD COLUMN {} bigint;", layout.name.quoted(),
                            quote_name(layout.from_column)));
  }
  if (std::ranges::contains(kNumbers, column->base_type)) return {};
  return fail(fmt::format("the column '{}' of {} has type {}, but holds block numbers",
                          layout.from_column, layout.name.quoted(), column->type_name),
              "give backfill_from_column a column of type bigint");
}

Result<> check_other_columns(Connection& connection, const Layout& layout, std::stop_token stop) {
  std::vector<std::string_view> given{layout.column, layout.time_column};
  for (const Column& column : layout.columns) given.emplace_back(column.name);
  const postgres::Reply required = TRY(
      connection.execute(R"(
      SELECT attname FROM pg_catalog.pg_attribute
      WHERE attrelid = $1::regclass AND attnum > 0 AND attnotnull AND NOT atthasdef
        AND attidentity = '' AND attname <> ALL ($2) AND NOT EXISTS (
          SELECT FROM pg_catalog.pg_trigger
          WHERE tgrelid = attrelid AND pg_get_triggerdef(oid) ~ ' BEFORE INSERT '))",
                         {layout.name.quoted(), postgres::ArrayParameter::of_texts(given)}, stop));
  if (required.size() == 0) return {};
  return fail(fmt::format("'sql' gives only keys{}, and the column '{}' of {} must have a value",
                          layout.columns.empty() ? "" : " and 'columns'", required.text(0, 0),
                          layout.name.quoted()),
              "give the column a default, or let it be NULL");
}

Result<> check_triggers(Connection& connection, const Layout& layout, std::stop_token stop) {
  const auto state = TRY(ChangeLog(layout).inspect(connection, stop));
  const std::string name = layout.name.quoted();
  if (state.is_newer) {
    return fail(fmt::format("the triggers on {} were made by a newer Penstock", name),
                "upgrade Penstock, or use `cache_sync: poll`");
  }
  if (!state.obstacle.empty()) {
    return fail(fmt::format("triggers would miss changes of {}: {}", name, state.obstacle),
                "use `cache_sync: poll`");
  }
  if (state.is_working || state.may_install) return {};
  return fail(fmt::format("this role may not put triggers on {}", name),
              "connect to the primary as the table's owner, with CREATE on its schema; or use "
              "`cache_sync: poll`, which needs only SELECT");
}

}  // namespace

Result<> check_table(Connection& connection, const TableSettings& settings, std::stop_token stop) {
  const Layout& layout = settings.layout;
  const auto table = TRY(postgres::describe(connection, layout.name, stop));
  if (!table) return postgres::check_can_create(connection, layout.name, stop);
  std::vector<std::string> privileges{"SELECT"};
  if (!settings.sources.empty()) privileges.insert(privileges.end(), {"INSERT", "DELETE"});
  if (!settings.sources.empty() && !layout.columns.empty()) privileges.emplace_back("UPDATE");
  TRY(postgres::check_privileges(connection, layout.name, privileges, stop));
  TRY(check_columns(layout, *table));
  TRY(check_key_column(connection, layout, *table, stop));
  if (!layout.from_column.empty()) TRY(check_from_column(layout, *table));
  if (!settings.sources.empty()) TRY(check_other_columns(connection, layout, stop));
  if (settings.refresh_interval && settings.sync == Sync::kTriggers) {
    TRY(check_triggers(connection, layout, stop));
  }
  return {};
}

Result<bool> create_table(Connection& connection, const Layout& layout, const Log& log,
                          std::stop_token stop) {
  // Keys match byte for byte under any collation, and "C" is the fastest.
  std::string definition =
      fmt::format(R"({} text COLLATE "C" PRIMARY KEY)", quote_name(layout.column));
  definition += fmt::format(", {} timestamptz NOT NULL DEFAULT clock_timestamp()",
                            quote_name(layout.time_column));
  if (!layout.from_column.empty())
    definition += fmt::format(", {} bigint", quote_name(layout.from_column));
  for (const Column& column : layout.columns) {
    if (column.name != layout.time_column && column.name != layout.from_column)
      definition += fmt::format(", {} {}", quote_name(column.name), column.declared);
  }
  if (!TRY(postgres::ensure_table(connection, layout.name, definition, kPurpose, stop))) {
    return false;
  }
  TRY(connection.execute(KeySearch::index_statement(layout), {}, stop));
  log.info("created the dynamic table {}", layout.name.quoted());
  return true;
}

Result<> equip_table(Connection& connection, const TableSettings& settings, KeySearch& search,
                     const Log& log, std::stop_token stop) {
  const Layout& layout = settings.layout;
  const bool is_cached = settings.refresh_interval.has_value();
  if (!is_cached && search.has_best_index()) return {};
  // Every other writer queues behind a statement that waits to alter the table.
  TRY(postgres::lock_schema(connection, layout.name.schema, stop));
  TRY(connection.execute("SET LOCAL lock_timeout = '250ms'", {}, stop));
  const ChangeLog change_log(layout);
  const auto state = TRY(change_log.inspect(connection, stop));
  const bool is_ours =
      state.may_install && TRY(postgres::created_for(connection, layout.name, stop)) == kPurpose;

  const bool wants_triggers =
      is_cached && (settings.sync == Sync::kTriggers || (settings.sync == Sync::kAuto && is_ours));
  if (wants_triggers && !state.is_working && !state.is_newer && state.obstacle.empty()) {
    TRY(change_log.install(connection, stop));
    log.info("put triggers on {} to follow its changes", layout.name.quoted());
  }
  if (!is_ours || search.has_best_index()) return {};
  // Another worker may have made it while this one waited for the lock.
  TRY(search.inspect(connection, stop));
  if (search.has_best_index()) return {};
  TRY(connection.execute(KeySearch::index_statement(layout), {}, stop));
  return search.inspect(connection, stop);
}

Result<std::string> suggest_table(Connection& connection, const Layout& layout,
                                  std::stop_token stop) {
  const postgres::Reply tables =
      TRY(connection.execute(R"(
      SELECT relname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
      WHERE nspname = $1 AND relname <> $2 AND relkind IN ('r', 'p', 'v', 'm', 'f') LIMIT 10000)",
                             {layout.name.schema, layout.name.table}, stop));
  std::vector<std::string> names;
  names.reserve(tables.size());
  for (int row = 0; row < tables.size(); ++row) names.emplace_back(tables.text(row, 0));
  const auto match = nearest(layout.name.table, names);
  return match ? fmt::format(" (did you mean '{}'?)", *match) : "";
}

}  // namespace penstock::lookup::pg
