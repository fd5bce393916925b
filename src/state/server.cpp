#include "state/server.h"

#include <utility>

#include <fmt/format.h>

#include "postgres/catalog.h"
#include "postgres/durability.h"

namespace penstock::state {
namespace {

constexpr std::int64_t kFormatVersion = 1;

postgres::TableName format_table() { return {std::string(kSchema), "_penstock_format"}; }

constexpr std::string_view kFormatColumns =
    "id uuid PRIMARY KEY DEFAULT gen_random_uuid(), format_version integer NOT NULL";
constexpr std::string_view kStoreColumns = R"(
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, pipeline text NOT NULL, path text NOT NULL,
    name text NOT NULL, shard text NOT NULL, was_moved boolean NOT NULL DEFAULT false,
    user_version bigint NOT NULL DEFAULT 0, revision bigint NOT NULL DEFAULT 0,
    commit_id bigint NOT NULL DEFAULT 0, UNIQUE (pipeline, path))";

}  // namespace

Server::Server(const postgres::Target& target, const Log& log, std::stop_token stop)
    : target_(target),
      log_(log),
      stop_(std::move(stop)),
      connection_(target, log, std::string(kSchema)) {}

Result<std::optional<std::string>> Server::id() {
  if (!TRY(postgres::exists(connection_, format_table(), stop_))) return std::nullopt;
  const auto stored = TRY(connection_.execute(
      fmt::format("SELECT format_version, id FROM {}", format_table().quoted()), {}, stop_));
  if (stored.size() == 0) return std::nullopt;
  if (stored.integer(0, 0) != kFormatVersion) {
    return fail(fmt::format("the schema {} has version {}, and this Penstock reads only {}",
                            kSchema, stored.integer(0, 0), kFormatVersion),
                "upgrade Penstock");
  }
  return std::string(stored.text(0, 1));
}

Result<> Server::check_can_set_up() {
  return postgres::check_can_create(connection_, format_table(), stop_);
}

Result<std::string> Server::set_up() {
  if (auto known = TRY(id())) return *std::move(known);
  TRY(check_can_set_up());
  return connection_.transaction(stop_, [&]() -> Result<std::string> {
    // The mark on the disk is about to name it.
    TRY(connection_.execute(fmt::format("SELECT {}", postgres::kCommitDurably), {}, stop_));
    TRY(postgres::ensure_table(connection_, format_table(), kFormatColumns, "state", stop_));
    TRY(postgres::ensure_table(connection_, {std::string(kSchema), "_penstock_stores"},
                               kStoreColumns, "state", stop_));
    TRY(connection_.execute(
        fmt::format("INSERT INTO {0} (format_version) SELECT {1} WHERE NOT EXISTS (TABLE {0})",
                    format_table().quoted(), kFormatVersion),
        {}, stop_));
    return TRY(id()).value_or("");
  });
}

Result<std::optional<Server::Entry>> Server::find(const Address& address) {
  const auto found = TRY(connection_.execute(
      fmt::format("SELECT id, was_moved FROM {} WHERE pipeline = $1 AND path = $2", kStores),
      {address.pipeline, address.path().string()}, stop_));
  if (found.size() == 0) return std::nullopt;
  return Entry{found.integer(0, 0), found.boolean(0, 1)};
}

Result<Server::Entry> Server::find_or_add(const Address& address) {
  for (;;) {
    if (const auto found = TRY(find(address))) return *found;
    TRY(connection_.transaction(stop_, [&]() -> Result<postgres::Reply> {
      TRY(drop_unlisted_tables());
      return connection_.execute(
          fmt::format("INSERT INTO {} (pipeline, path, name, shard) VALUES ($1, $2, $3, $4) "
                      "ON CONFLICT DO NOTHING",
                      kStores),
          {address.pipeline, address.path().string(), address.name, address.shard}, stop_);
    }));
  }
}

Result<std::vector<Address>> Server::list() {
  const auto found = TRY(
      connection_.execute(fmt::format("SELECT pipeline, name, shard FROM {}", kStores), {}, stop_));
  std::vector<Address> addresses;
  addresses.reserve(found.size());
  for (int row = 0; row < found.size(); ++row) {
    addresses.push_back({std::string(found.text(row, 0)), std::string(found.text(row, 1)),
                         std::string(found.text(row, 2))});
  }
  return addresses;
}

Result<> Server::remove(const Address& address) {
  if (!TRY(find(address))) return {};
  return connection_.transaction(stop_, [&]() -> Result<> {
    TRY(connection_.execute(
        fmt::format("DELETE FROM {} WHERE pipeline = $1 AND path = $2", kStores),
        {address.pipeline, address.path().string()}, stop_));
    return drop_unlisted_tables();
  });
}

// Users remove a database by deleting its row. One transaction can lock only so many tables.
Result<> Server::drop_unlisted_tables() {
  const auto found = TRY(connection_.execute(fmt::format(R"(
      SELECT format('%I.%I', schemaname, tablename) FROM pg_catalog.pg_tables
      WHERE schemaname = '{}' AND tableowner = current_user AND tablename ~ '^_penstock_[0-9]+_'
        AND split_part(tablename, '_', 3) NOT IN (SELECT id::text FROM {})
      ORDER BY 1 LIMIT 50)",
                                                         kSchema, kStores),
                                             {}, stop_));
  for (int row = 0; row < found.size(); ++row)
    TRY(connection_.execute(fmt::format("DROP TABLE IF EXISTS {}", found.text(row, 0)), {}, stop_));
  return {};
}

std::unique_ptr<PostgresDatabase> Server::open(const Address& address, Entry entry) const {
  auto database = std::make_unique<PostgresDatabase>(
      target_, log_, entry.id, describe(address),
      "restore the database; to start as new, " + way_to_remove(address));
  database->heed(stop_);
  return database;
}

std::string Server::describe(const Address& address) {
  return fmt::format("the state '{}/{}' in Postgres", address.pipeline, address.path().string());
}

std::string Server::way_to_remove(const Address& address) {
  return fmt::format(
      "run this in the state's database: DELETE FROM {} WHERE pipeline = {} AND starts_with(path, "
      "{});",
      kStores, postgres::quote_literal(address.pipeline),
      postgres::quote_literal(address.path().string()));
}

}  // namespace penstock::state
