#include "sources/file/scan/catalogue.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "formats/column_types.h"
#include "s3/store.h"
#include "sources/file/scan/partitioned_file.h"

namespace penstock::sources::file {
namespace {

constexpr std::string_view kStartOver =
    "to read everything again, empty the sinks' tables and use --clear-state";

}  // namespace

Catalogue::Catalogue(Options options)
    : options_(std::move(options)),
      scanner_(options_.files),
      store_(options_.home, options_.ledger) {}

Result<> Catalogue::open() {
  if (!options_.starts_over) ledger_ = TRY(store_.load({}));
  was_lost_ = ledger_.columns.empty();
  if (!was_lost_) {
    inferred_ = TRY(decode_columns(ledger_.columns));
    columns_ = Columns::of(inferred_, options_.declared);
    return renumber(type_check(), {});
  }
  Inference inference(options_.declared);
  TRY(renumber(std::bind_front(&Inference::add, &inference), {}));
  for (const std::string& doubt : inference.doubts()) {
    options_.files.log.warn("source '{}': {}", options_.files.source, doubt);
  }
  inferred_ = TRY(inference.columns());
  columns_ = Columns::of(inferred_, options_.declared);
  ledger_.columns = TRY(encode_columns(inferred_));
  ledger_.first_unsaved_piece = 0;
  return {};
}

FileScanner::Check Catalogue::type_check() const {
  return
      [this](const RawTable& table, const Chunk& chunk, const std::string& /*path*/) -> Result<> {
        TRY(columns_.convert(table, chunk));
        return {};
      };
}

Result<> Catalogue::renumber(const FileScanner::Check& check, std::stop_token stop) {
  while (const auto rewrite = TRY(scanner_.update(ledger_, check, stop))) {
    rewritten_ = rewrite->path;
    first_rewritten_row_ = ledger_.pieces[rewrite->piece].from.row + 1;
    ledger_.cut_at(rewrite->piece);
    scanner_.forget();
  }
  next_poll_ = Clock::now() + options_.poll_interval;
  return {};
}

std::int64_t Catalogue::rows() {
  const std::scoped_lock lock(mutex_);
  return ledger_.end().row;
}

Result<> Catalogue::adopt(const std::vector<connector::Cursor>& stored, std::stop_token stop) {
  const std::scoped_lock lock(mutex_);
  if (!stored.empty() && !is_stored_) {
    if (TRY(store_.take_over(stop)) && !options_.starts_over) {
      // Another copy has numbered more rows meanwhile.
      Ledger newer = TRY(store_.load(stop));
      if (!newer.columns.empty()) {
        ledger_ = std::move(newer);
        scanner_.forget();
        TRY(renumber(type_check(), stop));
      }
    }
    is_stored_ = true;
  }
  std::int64_t foremost = 0;
  for (const connector::Cursor& cursor : stored) {
    TRY(check_cursor(cursor));
    foremost = std::max(foremost, cursor.through.unit);
  }
  TRY(drop_removed_after(foremost, stop));
  return is_stored_ ? store_.save(ledger_, stop) : Result<>();
}

Result<> Catalogue::check_cursor(const connector::Cursor& cursor) {
  const std::int64_t row = cursor.through.unit;
  if (row <= 0) return {};
  if (const std::size_t index = ledger_.find(row); index < ledger_.pieces.size()) {
    const Piece& piece = ledger_.pieces[index];
    Mark mark = piece.to;
    if (row < mark.row) {
      Bookmark bookmark;
      const auto loaded = TRY(read(piece, ledger_.holder_of(piece).name, bookmark));
      if (!loaded) return unreadable(piece);
      mark = piece.from.then(std::span(loaded->chunk.hashes).first(row - piece.from.row));
    }
    const bool would_repeat = row >= first_rewritten_row_ && is_backup_in_place_of_rewritten();
    if (mark.cursor().anchor == cursor.anchor && !would_repeat) return {};
  }
  if (!rewritten_.empty()) {
    return fail(fmt::format("'{}' has been rewritten since its rows were delivered", rewritten_),
                fmt::format("restore it; or rename it, to have all its rows read as new ones; {}",
                            kStartOver));
  }
  return fail(fmt::format("the files do not begin with the {} rows that were delivered, and {}, "
                          "which records their order, {}",
                          row, store_.describe(), was_lost_ ? "was lost" : "is from another run"),
              fmt::format("restore it, or the files as they were; {}", kStartOver));
}

// The old rows then have their numbers still, and the file's unchanged ones would come again.
bool Catalogue::is_backup_in_place_of_rewritten() const {
  const Piece& piece = ledger_.pieces[ledger_.find(first_rewritten_row_)];
  return options_.files.location.path_of(ledger_.files[piece.file].name) != rewritten_;
}

// Nobody has had those rows, so their numbers can be given to others.
Result<> Catalogue::drop_removed_after(std::int64_t row, std::stop_token stop) {
  const auto is_dropped = [&](const Piece& piece) {
    return piece.from.row >= row && !ledger_.holder_of(piece).is_present;
  };
  const auto first = std::ranges::find_if(ledger_.pieces, is_dropped);
  if (first == ledger_.pieces.end()) return {};
  std::set<std::size_t> reported;
  for (const Piece& piece : std::span(first, ledger_.pieces.end())) {
    if (!is_dropped(piece) || !reported.insert(piece.file).second) continue;
    options_.files.log.warn(
        "source '{}': '{}' was removed, so its rows from line {} on are left out",
        options_.files.source, options_.files.location.path_of(ledger_.files[piece.file].name),
        piece.start.line);
  }
  ledger_.cut_at(first - ledger_.pieces.begin());
  scanner_.forget();
  return renumber(type_check(), stop);
}

Result<> Catalogue::poll(std::stop_token stop) {
  const auto rewrite = TRY(scanner_.update(ledger_, type_check(), stop));
  if (rewrite) {
    return fail(
        fmt::format("'{}' has been rewritten", rewrite->path),
        "only append to a file, and give each new file a new name; restore it or rename it, "
        "and start the pipeline again");
  }
  next_poll_ = Clock::now() + options_.poll_interval;
  polled_.notify_all();
  return is_stored_ ? store_.save(ledger_, stop) : Result<>();
}

Result<> Catalogue::wait_for_more(std::int64_t rows, std::stop_token stop) {
  std::unique_lock lock(mutex_);
  const auto has_more = [&] { return ledger_.end().row > rows; };
  if (polled_.wait_until(lock, stop, Clock::time_point(next_poll_), has_more)) return {};
  if (stop.stop_requested()) return stopped();
  return poll(stop);
}

Result<Catalogue::Loaded> Catalogue::load(std::int64_t row, Bookmark& bookmark,
                                          std::stop_token stop) {
  // The open file may have been replaced by a longer one; and then, the file may have been renamed.
  for (int attempt = 1;; ++attempt) {
    std::unique_lock lock(mutex_);
    if (attempt == 3) TRY(poll(stop));
    if (is_stored_) TRY(store_.save(ledger_, stop));
    const Piece piece = ledger_.pieces.at(ledger_.find(row));
    const std::string name = ledger_.holder_of(piece).name;
    if (attempt == 4) return unreadable(piece);
    lock.unlock();
    if (auto loaded = TRY(read(piece, name, bookmark))) return *std::move(loaded);
    bookmark = {};
  }
}

Result<std::optional<Catalogue::Loaded>> Catalogue::read(const Piece& piece,
                                                         const std::string& name,
                                                         Bookmark& bookmark) const {
  const Location& location = options_.files.location;
  std::string path = location.path_of(name);
  const auto read_chunk = [&]() -> Result<std::optional<Chunk>> {
    if (!bookmark.reader || bookmark.name != name) {
      auto opened = open_partitioned(location, name);
      std::error_code ignored;
      if (!opened && (location.bucket ? opened.error().code == s3::kNoSuchObject
                                      : !std::filesystem::exists(path, ignored)))
        return {};
      bookmark = {name, TRY(std::move(opened))};
    }
    return piece.read(*bookmark.reader);
  };
  auto chunk = TRY(during(read_chunk(), [&] { return path; }));
  if (!chunk) return std::nullopt;
  return Loaded{std::move(path), piece.from, *std::move(chunk)};
}

std::unexpected<Error> Catalogue::unreadable(const Piece& piece) const {
  const KnownFile& file = ledger_.holder_of(piece);
  return fail(fmt::format("'{}' has been {}, and a sink or table still needs its rows",
                          options_.files.location.path_of(file.name),
                          file.is_present ? "rewritten" : "removed"),
              fmt::format("put it back; {}", kStartOver));
}

}  // namespace penstock::sources::file
