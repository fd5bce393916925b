#include "sinks/outbox/journal.h"

#include <optional>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace penstock::sinks::outbox {
namespace {

using Blob = Database::Blob;

// Both take the same first five parameters.
constexpr std::string_view kThrough =
    "stream = ?1 AND (unit, unit_index) <= (?2, ?3) AND route % ?4 = ?5";
// The `||` keeps this one off the index by place, so that it reads from the newest row on.
constexpr std::string_view kAfter =
    "stream || '' = ?1 AND (unit, unit_index) > (?2, ?3) AND route % ?4 = ?5";
constexpr std::string_view kOverwrite =
    "ON CONFLICT (key) DO UPDATE SET (number, deletes, route, shape, stream, unit, unit_index, row)"
    " = (excluded.number, excluded.deletes, excluded.route, excluded.shape, excluded.stream,"
    " excluded.unit, excluded.unit_index, excluded.row)";

// The columns that follow `number` and `key`, in both tables.
constexpr std::string_view kColumns =
    "deletes INTEGER, route INTEGER, shape INTEGER, stream TEXT, unit INTEGER, unit_index INTEGER,"
    " row BLOB";

Result<> insert(Database& database, std::string_view statement, const Journal::Entry& entry) {
  return database.write(statement,
                        {entry.number, Blob{entry.key}, std::int64_t{entry.deletes ? 1 : 0},
                         entry.row.route, entry.row.shape, entry.stream, entry.position.unit,
                         entry.position.index, Blob{entry.row.bytes}});
}

// Of a query that begins with route, shape and row.
StoredRow stored_row(const Database::Row& row) {
  return {row.integer(0), row.integer(1), std::string(row.text(2))};
}

}  // namespace

std::string Journal::key_prefix(const std::vector<std::string>& columns) {
  return fmt::format("{}:", fmt::join(columns, ","));
}

Result<> Journal::create() {
  TRY(database_.write(
      fmt::format("CREATE TABLE @journal (number INTEGER PRIMARY KEY, key BLOB, {})", kColumns)));
  TRY(database_.write("CREATE INDEX @journal_by_place ON @journal (stream, unit, unit_index)"));
  TRY(database_.write("CREATE INDEX @journal_by_key ON @journal (key, number)"));
  return database_.write(
      fmt::format("CREATE TABLE @final_rows (number INTEGER, key BLOB PRIMARY KEY, {})", kColumns));
}

Result<> Journal::add(const Entry& entry) {
  return insert(database_, "INSERT INTO @journal VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", entry);
}

Result<> Journal::add_final(const Entry& entry) {
  return insert(
      database_,
      fmt::format("INSERT INTO @final_rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) {}", if_newer()),
      entry);
}

Result<> Journal::remove(std::int64_t number) {
  return database_.write("DELETE FROM @journal WHERE number = ?", {number});
}

Result<> Journal::settle(Share share, std::string_view stream, Position position) {
  const auto run = [&](const std::string& statement) {
    return database_.write(statement,
                           {stream, position.unit, position.index, share.count, share.index});
  };
  if (keys_recur_) {
    // Postgres lets a statement write a key only once, so it takes each key's newest.
    TRY(run(fmt::format(
        "INSERT INTO @final_rows SELECT number, key, deletes, route, shape, stream, unit,"
        " unit_index, row FROM (SELECT *, row_number() OVER (PARTITION BY key ORDER BY {}number"
        " DESC) AS age FROM @journal WHERE {}) AS settled WHERE age = 1 {}",
        orders_by_position_ ? "unit DESC, unit_index DESC, " : "", kThrough, if_newer())));
  }
  TRY(run(fmt::format("DELETE FROM @journal WHERE {}", kThrough)));
  return {};
}

Result<> Journal::undo(Share share, std::string_view stream, Position position, const Send& send) {
  const std::string newest_orphan = fmt::format(
      "SELECT route, shape, row, number, key, deletes FROM @journal WHERE {} AND number < ?6"
      " ORDER BY number DESC LIMIT 1",
      kAfter);
  const std::string orphan_of_key = fmt::format(
      "SELECT 1 FROM @journal WHERE {} AND key = ?6 ORDER BY number DESC LIMIT 1", kAfter);
  Entry orphan{.number = INT64_MAX};
  std::string key;
  const auto read = [&](const Database::Row& row) {
    key = row.text(4);
    orphan = {.number = row.integer(3), .deletes = row.integer(5) != 0, .row = stored_row(row)};
  };
  const auto find = [&](const std::string& query, Database::Value sixth,
                        const std::function<void(const Database::Row&)>& visit) {
    return database_.execute(
        query, {stream, position.unit, position.index, share.count, share.index, sixth}, visit);
  };
  while (TRY(find(newest_orphan, orphan.number, read)) > 0) {
    TRY(database_.write("DELETE FROM @journal WHERE number = ?", {orphan.number}));
    if (!orphan.deletes || undoes_deletes_) TRY(send(orphan.row, "d"));
    if (!key.empty() && TRY(find(orphan_of_key, Blob{key}, {})) == 0) TRY(restore(key, send));
  }
  return {};
}

std::string Journal::if_newer() const {
  return fmt::format("{} WHERE {}", kOverwrite,
                     orders_by_position_
                         ? "(excluded.unit, excluded.unit_index, excluded.number) > "
                           "(@final_rows.unit, @final_rows.unit_index, @final_rows.number)"
                         : "excluded.number > @final_rows.number");
}

Result<> Journal::restore(std::string_view key, const Send& send) {
  std::optional<StoredRow> newest;
  TRY(database_.execute(
      fmt::format("SELECT {0} FROM @journal WHERE key = ?1 UNION ALL"
                  " SELECT {0} FROM @final_rows WHERE key = ?1 ORDER BY {1}number DESC LIMIT 1",
                  "route, shape, row, deletes, number, unit, unit_index",
                  orders_by_position_ ? "unit DESC, unit_index DESC, " : ""),
      {Blob{key}}, [&](const Database::Row& row) {
        if (row.integer(3) == 0) newest = stored_row(row);
      }));
  return newest ? send(*newest, "i") : Result<>();
}

Result<std::vector<std::string>> Journal::streams() {
  std::vector<std::string> names;
  TRY(database_.execute("SELECT DISTINCT stream FROM @journal", {},
                        [&](const Database::Row& row) { names.emplace_back(row.text(0)); }));
  return names;
}

Result<> Journal::rename_stream(std::string_view before, std::string_view now) {
  for (const std::string_view table : {"journal", "final_rows"}) {
    TRY(database_.write(fmt::format("UPDATE @{} SET stream = ? WHERE stream = ?", table),
                        {now, before}));
  }
  return {};
}

Result<> Journal::supersede(const Entry& entry, std::string_view stream) {
  return database_.write(
      "DELETE FROM @journal WHERE (stream, unit, unit_index, key) = (?, ?, ?, ?) AND length(key) > "
      "0",
      {stream, entry.position.unit, entry.position.index, Blob{entry.key}});
}

Result<> Journal::forget_untried(Share share, std::int64_t tried_through) {
  return database_.write(
      "DELETE FROM @journal WHERE number IN"
      " (SELECT number FROM @outbox WHERE number > ? AND route % ? = ?)",
      {tried_through, share.count, share.index});
}

Result<> Journal::forget_final_rows(const std::map<std::string, Position>& kept_through) {
  if (kept_through.empty()) TRY(database_.write("DELETE FROM @final_rows"));
  for (const auto& [stream, position] : kept_through) {
    TRY(database_.write("DELETE FROM @final_rows WHERE stream = ? AND (unit, unit_index) > (?, ?)",
                        {stream, position.unit, position.index}));
  }
  return {};
}

}  // namespace penstock::sinks::outbox
