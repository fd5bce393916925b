#include "sinks/outbox/state.h"

#include <fmt/format.h>

#include "connector/checkpoint_json.h"
#include "connector/notes.h"

namespace penstock::sinks::outbox {
namespace {

using Row = Database::Row;

constexpr const char* kDestination = "destination";  // A note of the state store's own.

Result<std::vector<WriterState>> read_writers(Database& database) {
  struct Stored {
    std::string confirmed;
    std::string staged;
    std::int64_t tried_through;
    bool is_refused;
  };
  std::vector<Stored> stored;
  TRY(database.execute(
      "SELECT confirmed, staged, tried_through, is_refused FROM @writers ORDER BY writer", {},
      [&](const Row& row) {
        stored.push_back({std::string(row.text(0)), std::string(row.text(1)), row.integer(2),
                          row.integer(3) != 0});
      }));
  if (stored.empty()) return database.damaged();
  std::vector<WriterState> writers;
  for (const auto& [confirmed, staged, tried_through, is_refused] : stored) {
    writers.push_back({.confirmed = TRY(checkpoint_from_json(confirmed)),
                       .tried_through = tried_through,
                       .is_refused = is_refused});
    if (!staged.empty()) writers.back().staged = TRY(checkpoint_from_json(staged));
  }
  return writers;
}

}  // namespace

SinkState OutboxState::as_state() const {
  SinkState state{origin, {writers.size(), routing_key}, {}, definitions, notes};
  for (const WriterState& writer : writers) state.writers.push_back(writer.furthest());
  return state;
}

Result<std::optional<OutboxState>> read_state(Database& database) {
  if (!TRY(database.has_table("sink"))) return std::nullopt;
  const std::int64_t version = TRY(database.integer("SELECT version FROM @sink"));
  if (version != 1) TRY(database.check_version(version, OutboxState::kVersion));
  TRY(database.check_version(TRY(database.integer("SELECT routing_version FROM @sink")),
                             Routing::kVersion));
  OutboxState saved{.writers = TRY(read_writers(database))};
  std::string origin;
  TRY(database.execute(
      "SELECT epoch, next_number, clock, incarnation, origin, parcel_rows, parcel_bytes, name, "
      "target FROM @sink",
      {}, [&](const Row& row) {
        saved.epoch = row.integer(0);
        saved.next_number = row.integer(1);
        saved.clock += std::chrono::seconds(row.integer(2));
        saved.incarnation = row.text(3);
        origin = row.text(4);
        saved.limits = {row.integer(5), static_cast<std::size_t>(row.integer(6))};
        saved.sink = row.text(7);
        saved.target = row.text(8);
      }));
  saved.origin = TRY(checkpoint_from_json(origin));
  TRY(database.execute("SELECT name FROM @routing_key ORDER BY rowid", {},
                       [&](const Row& row) { saved.routing_key.emplace_back(row.text(0)); }));
  TRY(database.execute("SELECT node, digest FROM @definitions", {}, [&](const Row& row) {
    saved.definitions.emplace(row.text(0), row.text(1));
  }));
  saved.notes = take_notes(saved.definitions);
  if (auto entry = saved.notes.extract(kDestination)) saved.destination = entry.mapped();
  return saved;
}

Result<> create_state_tables(Database& database) {
  for (const std::string_view statement :
       {"CREATE TABLE @sink (version INTEGER, routing_version INTEGER, name TEXT, target TEXT,"
        " epoch INTEGER, next_number INTEGER, clock INTEGER, incarnation TEXT, origin TEXT,"
        " parcel_rows INTEGER, parcel_bytes INTEGER)",
        "CREATE TABLE @writers (writer INTEGER PRIMARY KEY, confirmed TEXT, staged TEXT,"
        " tried_through INTEGER, is_refused INTEGER)",
        "CREATE TABLE @routing_key (name TEXT)",
        "CREATE TABLE @definitions (node TEXT, digest TEXT)"}) {
    TRY(database.write(statement));
  }
  return database.write("INSERT INTO @sink (version, routing_version) VALUES (?, ?)",
                        {OutboxState::kVersion, Routing::kVersion});
}

Result<> write_state(Database& database, const OutboxState& saved) {
  TRY(database.write(
      "UPDATE @sink SET epoch = ?, next_number = ?, clock = ?, incarnation = ?, origin = ?, "
      "parcel_rows = ?, parcel_bytes = ?, name = ?, target = ?",
      {saved.epoch, saved.next_number, saved.clock.time_since_epoch().count(), saved.incarnation,
       to_json(saved.origin), saved.limits.rows, static_cast<std::int64_t>(saved.limits.bytes),
       saved.sink, saved.target}));
  for (const std::string_view table : {"writers", "routing_key", "definitions"}) {
    TRY(database.write(fmt::format("DELETE FROM @{}", table)));
  }
  for (std::int64_t index = 0;
       const auto& [confirmed, staged, tried_through, is_refused] : saved.writers) {
    TRY(database.write("INSERT INTO @writers VALUES (?, ?, ?, ?, ?)",
                       {index++, to_json(confirmed), staged ? to_json(*staged) : "", tried_through,
                        std::int64_t{is_refused ? 1 : 0}}));
  }
  for (const std::string& name : saved.routing_key) {
    TRY(database.write("INSERT INTO @routing_key VALUES (?)", {name}));
  }
  Notes notes = saved.notes;
  if (!saved.destination.empty()) notes[kDestination] = saved.destination;
  for (const auto& [node, digest] : with_notes(saved.definitions, notes)) {
    TRY(database.write("INSERT INTO @definitions VALUES (?, ?)", {node, digest}));
  }
  return {};
}

}  // namespace penstock::sinks::outbox
