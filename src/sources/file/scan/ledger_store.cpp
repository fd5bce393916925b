#include "sources/file/scan/ledger_store.h"

#include <array>
#include <ranges>
#include <set>

namespace penstock::sources::file {
namespace {

using Row = Database::Row;

constexpr std::int64_t kFirstVersion = 1;
constexpr std::int64_t kVersion = 2;

constexpr auto kSetUp = std::to_array<std::string_view>({
    "CREATE TABLE @ledger (version INTEGER, revision INTEGER, columns TEXT)",
    "CREATE TABLE @files (id INTEGER PRIMARY KEY, name TEXT, stamp TEXT, first_row_hash INTEGER,"
    " is_present INTEGER)",
    "CREATE TABLE @pieces (id INTEGER PRIMARY KEY, file INTEGER, start INTEGER, line INTEGER,"
    " bytes INTEGER, last_row INTEGER, digest INTEGER)",
});

// A new ledger is made in the first version too. Only a run upgrades one, so that `validate` leaves
// it readable for an older Penstock that is running.
constexpr auto kUpgrade = std::to_array<std::string_view>({
    "ALTER TABLE @files ADD digest INTEGER DEFAULT 0",
    "ALTER TABLE @files ADD original INTEGER DEFAULT 0",
    "ALTER TABLE @files ADD copied_through INTEGER DEFAULT 0",  // 0 for a file that is no copy.
    "UPDATE @ledger SET version = 2",
});

Result<bool> is_of_first_version(Database& database) {
  const std::int64_t version = TRY(database.integer("SELECT version FROM @ledger"));
  if (version != kFirstVersion) TRY(database.check_version(version, kVersion));
  return version == kFirstVersion;
}

std::int64_t stored(std::uint64_t number) { return static_cast<std::int64_t>(number); }
std::uint64_t unsigned_at(const Row& row, int column) {
  return static_cast<std::uint64_t>(row.integer(column));
}

}  // namespace

Result<> LedgerStore::change(std::stop_token stop, const std::function<Result<>()>& body) {
  if (!database_) database_ = TRY(home_->open(address_, "delete it", stop));
  database_->heed(stop);
  auto done = database_->transaction([&]() -> Result<> {
    if (!TRY(database_->has_table("ledger"))) {
      for (const std::string_view statement : kSetUp) TRY(database_->write(statement));
      TRY(database_->write("INSERT INTO @ledger VALUES (?, 0, '')", {kFirstVersion}));
    }
    if (TRY(is_of_first_version(*database_))) {
      for (const std::string_view statement : kUpgrade) TRY(database_->write(statement));
    }
    return body();
  });
  if (!done && done.error().retry == Retry::kResume) database_.reset();
  return done;
}

Result<Ledger> LedgerStore::load(std::stop_token stop) {
  const auto found = home_ ? TRY(home_->find(address_, "delete it", stop)) : nullptr;
  if (!found) return Ledger();
  Ledger ledger = TRY(found->snapshot([&] { return read_ledger(*found); }));
  is_behind_ = false;
  return ledger;
}

Result<Ledger> LedgerStore::read_ledger(Database& database) {
  if (!TRY(database.has_table("ledger"))) return Ledger();
  const std::string_view select_files = TRY(is_of_first_version(database))
                                            ? "SELECT *, 0, 0, 0 FROM @files ORDER BY id"
                                            : "SELECT * FROM @files ORDER BY id";
  Ledger ledger;
  TRY(database.execute("SELECT revision, columns FROM @ledger", {}, [&](const Row& row) {
    revision_ = row.integer(0);
    ledger.columns = row.text(1);
  }));
  bool is_sound = true;
  TRY(database.execute(select_files, {}, [&](const Row& row) {
    if (const Copy copy{unsigned_at(row, 6), row.integer(7)}; copy.through > 0) {
      is_sound = is_sound && copy.original < ledger.files.size();
      ledger.copies[ledger.files.size()] = copy;
    }
    ledger.files.push_back({std::string(row.text(1)), std::string(row.text(2)), unsigned_at(row, 3),
                            row.integer(4) != 0, unsigned_at(row, 5)});
  }));
  TRY(database.execute("SELECT * FROM @pieces ORDER BY id", {}, [&](const Row& row) {
    const Piece piece{.file = unsigned_at(row, 1),
                      .start = {row.integer(2), row.integer(3)},
                      .bytes = row.integer(4),
                      .from = ledger.end(),
                      .to = {row.integer(5), unsigned_at(row, 6)}};
    is_sound = is_sound && piece.file < ledger.files.size() && piece.rows() > 0;
    ledger.pieces.push_back(piece);
  }));
  if (is_sound) return ledger;
  return database.damaged();
}

Result<bool> LedgerStore::take_over(std::stop_token stop) {
  std::int64_t now = 0;
  TRY(change(stop, [&]() -> Result<> {
    now = TRY(database_->integer("UPDATE @ledger SET revision = revision + 1 RETURNING revision"));
    return {};
  }));
  is_behind_ |= std::exchange(revision_, now) != now - 1;
  return is_behind_;
}

Result<> LedgerStore::save(Ledger& ledger, std::stop_token stop) {
  if (ledger.unsaved_files.empty() && !ledger.first_unsaved_piece) return {};
  TRY(change(stop, [&] { return write_changes(ledger); }));
  ++revision_;
  ledger.unsaved_files.clear();
  ledger.first_unsaved_piece.reset();
  return {};
}

Result<> LedgerStore::write_changes(const Ledger& ledger) {
  const std::int64_t revision = TRY(database_->integer("SELECT revision FROM @ledger"));
  if (revision > revision_) return taken_over();
  // After a failover, it lacks some of what was saved.
  const bool writes_all = revision < revision_;
  std::set<std::size_t> files(std::from_range, ledger.unsaved_files);
  if (writes_all) files.insert_range(std::views::iota(std::size_t{0}, ledger.files.size()));
  TRY(database_->write("UPDATE @ledger SET revision = ?, columns = ?",
                       {revision_ + 1, ledger.columns}));
  TRY(database_->write("DELETE FROM @files WHERE id >= ?", {stored(ledger.files.size())}));
  for (const std::size_t id : files) {
    const KnownFile& file = ledger.files[id];
    const Copy copy = ledger.copies.contains(id) ? ledger.copies.at(id) : Copy();
    TRY(database_->write("DELETE FROM @files WHERE id = ?", {stored(id)}));
    TRY(database_->write("INSERT INTO @files VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                         {stored(id), file.name, file.stamp, stored(file.first_row_hash),
                          std::int64_t{file.is_present ? 1 : 0}, stored(file.digest),
                          stored(copy.original), copy.through}));
  }
  const std::size_t first =
      writes_all ? 0 : ledger.first_unsaved_piece.value_or(ledger.pieces.size());
  TRY(database_->write("DELETE FROM @pieces WHERE id >= ?", {stored(first)}));
  for (std::size_t id = first; id < ledger.pieces.size(); ++id) {
    const Piece& piece = ledger.pieces[id];
    TRY(database_->write("INSERT INTO @pieces VALUES (?, ?, ?, ?, ?, ?, ?)",
                         {stored(id), stored(piece.file), piece.start.offset, piece.start.line,
                          piece.bytes, piece.to.row, stored(piece.to.digest)}));
  }
  return {};
}

}  // namespace penstock::sources::file
