#include "sinks/postgres/rebuild/record.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "connector/digest.h"

namespace penstock::sinks::pg {
namespace {

constexpr std::int64_t kRecordVersion = 1;

constexpr std::string_view kRecordColumns = R"(
    target_oid regclass PRIMARY KEY,
    format_version integer NOT NULL,
    recipe text NOT NULL,
    definition text NOT NULL,
    retired text NOT NULL,
    copy_id bigint NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now())";

TableName records_beside(const TableName& table) {
  return {table.schema, fmt::format("{}rebuilds", postgres::kOwnTablePrefix)};
}

}  // namespace

std::string definition_of(const Request& request) {
  return connector::digest(fmt::format(
      "{} {} {}", request.identities.empty() ? "" : request.identities.front(), request.table.key,
      request.aggregate ? request.aggregate->definition() : request.table.rule.text()));
}

std::string identity_under(const Request& request, std::string_view extent) {
  return fmt::format("{}@{}", request.identities.empty() ? "" : request.identities.front(), extent);
}

Result<std::optional<RebuildRecord>> read_record(Connection& connection, const TableName& table,
                                                 std::stop_token stop) {
  const TableName records = records_beside(table);
  if (!TRY(postgres::exists(connection, records, stop))) return std::nullopt;
  const Reply found =
      TRY(connection.execute(fmt::format("SELECT format_version, recipe, definition, retired, "
                                         "copy_id FROM {} WHERE target_oid = to_regclass($1)",
                                         records.quoted()),
                             {table.quoted()}, stop));
  if (found.size() == 0) return std::nullopt;
  if (found.integer(0, 0) > kRecordVersion) {
    return fail(fmt::format("{} was rebuilt by a newer Penstock", table.quoted()),
                "upgrade Penstock");
  }
  RebuildRecord record{.recipe = std::string(found.text(0, 1)),
                       .definition = std::string(found.text(0, 2)),
                       .copy_id = found.integer(0, 4)};
  for (const std::string_view identity : split(found.text(0, 3), ' ')) {
    if (!identity.empty()) record.retired.emplace_back(identity);
  }
  return record;
}

Result<> store_record(Connection& connection, const TableName& table, const RebuildRecord& record,
                      std::stop_token stop) {
  const std::string records = records_beside(table).quoted();
  // Every role that writes the schema has to read it, and it holds only digests.
  if (TRY(postgres::ensure_table(connection, records_beside(table), kRecordColumns, "rebuilds",
                                 stop))) {
    TRY(connection.execute(fmt::format("GRANT SELECT ON {} TO PUBLIC", records), {}, stop));
  }
  TRY(connection.execute(fmt::format("DELETE FROM {} WHERE target_oid = $1::regclass OR NOT EXISTS "
                                     "(SELECT FROM pg_catalog.pg_class WHERE oid = target_oid)",
                                     records),
                         {table.quoted()}, stop));
  TRY(connection.execute(
      fmt::format("INSERT INTO {} VALUES ($1::regclass, $2, $3, $4, $5, $6)", records),
      {table.quoted(), kRecordVersion, record.recipe, record.definition,
       fmt::to_string(fmt::join(record.retired, " ")), record.copy_id},
      stop));
  return {};
}

std::unexpected<Error> rebuild_was_ended() {
  return fail("another command has cancelled this rebuild, or taken it over");
}

Result<> check_may_write(Connection& connection, const Request& request, std::stop_token stop) {
  const auto record = TRY(read_record(connection, request.table.name, stop));
  const bool is_current = record && record->definition == definition_of(request);
  if (request.is_shadow) return is_current ? Result<>() : rebuild_was_ended();
  const auto is_retired = [&](const std::string& identity) {
    return record && std::ranges::contains(record->retired, identity);
  };
  if (!is_retired(identity_under(request, request.extent)) &&
      (is_current || std::ranges::none_of(request.identities, is_retired))) {
    return {};
  }
  return fail(fmt::format("{} was rebuilt under a newer definition than this one",
                          request.table.name.quoted()),
              "run the file with which it was rebuilt; to go back to this one, give it to "
              "`penstock rebuild`");
}

}  // namespace penstock::sinks::pg
