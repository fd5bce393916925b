#include "sinks/outbox/letters.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::sinks::outbox {
namespace {

// Goes on with a condition on the letters.
constexpr std::string_view kIntoJournal =
    "INSERT INTO @journal SELECT number, key, deletes, route, shape, stream, unit, unit_index, row"
    " FROM @letters WHERE";
// Goes on with a condition on `newer`, which is a table with the places of rows that have arrived.
// History sends rows after those of later blocks, which they do not overtake.
constexpr std::string_view kOvertake =
    "INSERT INTO @overtakers SELECT older.number, newer.stream, newer.unit, newer.unit_index,"
    " older.route FROM {} AS newer JOIN @letters AS older ON older.route = newer.route"
    " WHERE length(older.key) > 0 AND older.number < newer.number"
    " AND (older.stream <> newer.stream OR older.unit <= newer.unit) AND {}"
    " ORDER BY newer.number ON CONFLICT (letter, stream) DO NOTHING";

}  // namespace

std::string reason_of(Error error) {
  error.hint.clear();
  return on_one_line(error.describe());
}

Result<> Letters::create_if_missing() {
  if (TRY(database_.has_table("letters"))) return {};
  TRY(Outbox(database_).add_places());
  for (const std::string_view statement :
       {"CREATE TABLE @letters (number INTEGER PRIMARY KEY, key BLOB, deletes INTEGER,"
        " route INTEGER, shape INTEGER, stream TEXT, unit INTEGER, unit_index INTEGER, row BLOB,"
        " reason TEXT, rejected_at INTEGER, token TEXT, time INTEGER, held_until INTEGER)",
        "CREATE INDEX @letters_by_route ON @letters (route)",
        "CREATE INDEX @letters_on_offer ON @letters (held_until)",
        "CREATE TABLE @overtakers (letter INTEGER, stream TEXT, unit INTEGER, unit_index INTEGER,"
        " route INTEGER, PRIMARY KEY (letter, stream))"}) {
    TRY(database_.write(statement));
  }
  return database_.write("UPDATE @sink SET version = 2");
}

Result<> Letters::add(const Letter& letter) {
  const DeadLetter& listed = letter.listed;
  for (const auto& [stream, position] : listed.overtaken_by) {
    TRY(database_.write("INSERT INTO @overtakers VALUES (?, ?, ?, ?, ?)",
                        {listed.number, stream, position.unit, position.index, letter.row.route}));
  }
  return database_.write(
      "INSERT INTO @letters VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, 0, 0)",
      {listed.number, Database::Blob{letter.key}, std::int64_t{letter.deletes ? 1 : 0},
       letter.row.route, letter.row.shape, listed.stream, listed.position.unit,
       listed.position.index, Database::Blob{letter.row.bytes}, listed.reason,
       listed.rejected_at.time_since_epoch().count()});
}

Result<std::vector<Letters::Letter>> Letters::read(std::int64_t first, std::int64_t most) {
  using std::chrono::seconds;
  using std::chrono::sys_seconds;
  std::vector<Letter> letters;
  TRY(database_.execute(
      "SELECT stream, unit, unit_index, route, number, reason, rejected_at, key, shape, row, token,"
      " time, held_until, deletes FROM @letters WHERE number >= ? ORDER BY number LIMIT ?",
      {first, most}, [&](const Database::Row& row) {
        letters.push_back({.listed = {.stream = std::string(row.text(0)),
                                      .position = {row.integer(1), row.integer(2)},
                                      .route = row.integer(3),
                                      .number = row.integer(4),
                                      .reason = std::string(row.text(5)),
                                      .rejected_at = sys_seconds(seconds(row.integer(6)))},
                           .key = std::string(row.text(7)),
                           .row = {row.integer(3), row.integer(8), std::string(row.text(9))},
                           .deletes = row.integer(13) != 0});
        if (row.is_null(10)) return;
        letters.back().offer = {{std::string(row.text(10)), sys_seconds(seconds(row.integer(11)))},
                                Time(std::chrono::milliseconds(row.integer(12)))};
      }));
  if (letters.empty()) return letters;
  const auto number_of = [](const Letter& letter) { return letter.listed.number; };
  TRY(database_.execute(
      "SELECT letter, stream, unit, unit_index FROM @overtakers WHERE letter >= ? AND letter <= ?",
      {first, number_of(letters.back())}, [&](const Database::Row& row) {
        const auto letter = std::ranges::lower_bound(letters, row.integer(0), {}, number_of);
        if (number_of(*letter) != row.integer(0)) return;
        letter->listed.overtaken_by[std::string(row.text(1))] = {row.integer(2), row.integer(3)};
      }));
  return letters;
}

Result<std::optional<Letters::Letter>> Letters::find(std::int64_t number) {
  std::vector<Letter> next = TRY(read(number, 1));
  if (next.empty() || next.front().listed.number != number) return std::nullopt;
  return std::move(next.front());
}

Result<std::int64_t> Letters::count() { return database_.integer("SELECT count(*) FROM @letters"); }

Result<std::vector<std::int64_t>> Letters::routes() {
  std::vector<std::int64_t> routes;
  TRY(database_.execute("SELECT DISTINCT route FROM @letters WHERE length(key) > 0", {},
                        [&](const Database::Row& row) { routes.push_back(row.integer(0)); }));
  return routes;
}

Result<> Letters::note_overtakers(Share share, std::int64_t arrived_through) {
  return database_.write(
      fmt::format(kOvertake, "@outbox",
                  "newer.operation = '' AND newer.number <= ? AND newer.route % ? = ?"),
      {arrived_through, share.count, share.index});
}

Result<> Letters::forget_other_keys(std::string_view prefix) {
  return database_.write("UPDATE @letters SET key = ?1 WHERE substr(key, 1, length(?2)) <> ?2",
                         {Database::Blob{}, Database::Blob{prefix}});
}

Result<> Letters::set_offer(std::int64_t number, const std::optional<Offer>& offer) {
  if (!offer) {
    return database_.write("UPDATE @letters SET token = NULL, held_until = 0 WHERE number = ?",
                           {number});
  }
  return database_.write("UPDATE @letters SET token = ?, time = ?, held_until = ? WHERE number = ?",
                         {offer->stamp.token, offer->stamp.time.time_since_epoch().count(),
                          offer->held_until.time_since_epoch().count(), number});
}

Result<> Letters::set_reason(std::int64_t number, std::string_view reason) {
  return database_.write("UPDATE @letters SET reason = ? WHERE number = ?", {reason, number});
}

Result<> Letters::deliver(std::int64_t number) {
  TRY(database_.write(fmt::format("{} number = ?", kIntoJournal), {number}));
  TRY(database_.write(fmt::format(kOvertake, "@letters", "newer.number = ?"), {number}));
  return remove(number);
}

Result<> Letters::remove(std::int64_t number) {
  TRY(database_.write("DELETE FROM @overtakers WHERE letter = ?", {number}));
  return database_.write("DELETE FROM @letters WHERE number = ?", {number});
}

Result<std::vector<std::pair<std::int64_t, std::int64_t>>> Letters::offered(Share share) {
  std::vector<std::pair<std::int64_t, std::int64_t>> found;
  TRY(database_.execute("SELECT number, route FROM @letters WHERE held_until > 0 AND route % ? = ?",
                        {share.count, share.index}, [&](const Database::Row& row) {
                          found.emplace_back(row.integer(0), row.integer(1));
                        }));
  return found;
}

Result<bool> Letters::is_touched_by_undo(std::int64_t number, std::string_view stream,
                                         Position surviving) {
  return TRY(database_.execute(
             fmt::format("SELECT 1 FROM @letters WHERE number = ?4 AND ({0} OR route IN"
                         " (SELECT route FROM @journal WHERE {0}))",
                         "stream = ?1 AND (unit, unit_index) > (?2, ?3)"),
             {stream, surviving.unit, surviving.index, number})) > 0;
}

Result<> Letters::undo(Share share, std::string_view stream, Position surviving) {
  constexpr std::string_view kOrphaned =
      "stream = ?1 AND (unit, unit_index) > (?2, ?3) AND route % ?4 = ?5";
  for (const std::string& statement :
       {fmt::format("{} held_until > 0 AND {}", kIntoJournal, kOrphaned),
        fmt::format("DELETE FROM @overtakers WHERE {0} OR letter IN"
                    " (SELECT number FROM @letters WHERE {0})",
                    kOrphaned),
        fmt::format("DELETE FROM @letters WHERE {}", kOrphaned)}) {
    TRY(database_.write(statement,
                        {stream, surviving.unit, surviving.index, share.count, share.index}));
  }
  return {};
}

Result<> Letters::clear() {
  TRY(database_.write(fmt::format("{} held_until > 0", kIntoJournal)));
  TRY(database_.write("DELETE FROM @overtakers"));
  return database_.write("DELETE FROM @letters");
}

Result<> Letters::rename_stream(std::string_view before, std::string_view now) {
  for (const std::string_view table : {"@letters", "@overtakers", "@outbox"}) {
    TRY(database_.write(fmt::format("UPDATE {} SET stream = ? WHERE stream = ?", table),
                        {now, before}));
  }
  return {};
}

}  // namespace penstock::sinks::outbox
