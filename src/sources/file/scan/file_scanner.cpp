#include "sources/file/scan/file_scanner.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <memory>
#include <ranges>
#include <thread>
#include <vector>

#include <fmt/format.h>

#include "sources/file/scan/partitioned_file.h"

namespace penstock::sources::file {
namespace {

constexpr int kMostRounds = 4;
// A longer file that grows while it is followed is compared only at its start and its end, until
// the next run.
constexpr std::size_t kMostPiecesCompared = 64;
constexpr std::chrono::seconds kQuietTime{1};
constexpr std::chrono::seconds kQuietTimeOfCopies{2};

// Nothing in a last line without a line end shows whether it is whole, but a writer gives itself
// away by going on.
Result<> check_is_at_rest(const std::string& path, std::filesystem::file_time_type when_opened) {
  const auto age = std::filesystem::file_time_type::clock::now() - when_opened;
  if (age > -kQuietTime && age < kQuietTime) std::this_thread::sleep_for(kQuietTime - age);
  if (std::error_code ignored; std::filesystem::last_write_time(path, ignored) == when_opened) {
    return {};
  }
  return fail("it is still being written", "wait until it is, or use the continuous mode");
}

// A chunk that another thread is parsing.
struct Parsing {
  explicit Parsing(Chunk read)
      : chunk(std::move(read)),
        table(std::async(std::launch::async, [this] { return chunk.parse(chunk); })) {}

  const Chunk chunk;
  std::future<Result<RawTable>> table;
};

}  // namespace

// The work on one listing.
class FileScanner::Round {
 public:
  Round(FileScanner& scanner, Ledger& ledger, const Listing& listing, const Check& check,
        std::stop_token stop)
      : scanner_(scanner),
        options_(scanner.options_),
        ledger_(ledger),
        stamps_(listing.stamps),
        check_(check),
        stop_(std::move(stop)),
        pieces_of_(ledger.files.size()),
        is_found_(ledger.files.size()) {
    for (std::size_t i = 0; i < ledger.pieces.size(); ++i) {
      pieces_of_[ledger.pieces[i].file].push_back(i);
    }
    for (std::size_t id = 0; id < ledger.files.size(); ++id) {
      const KnownFile& file = ledger.files[id];
      if (file.is_present || !owners_.contains(file.name)) owners_[file.name] = id;
      by_first_row_.emplace(file.first_row_hash, id);
    }
  }

  Result<std::optional<Rewrite>> run() {
    std::vector<std::string> strangers;
    for (const auto& entry : stamps_) {
      const std::string& name = entry.first;
      if (!TRY(about(name, recognise_in_place(name)))) strangers.push_back(name);
    }
    std::vector<std::string> new_names;
    for (const std::string& name : strangers) {
      // A link, or a file that was renamed while the folder was being listed.
      if (!identities_.insert(identity_in(stamps_.at(name))).second) continue;
      if (!TRY(about(name, recognise_renamed(name)))) new_names.push_back(name);
    }
    for (const std::string& name : new_names) {
      const auto owner = owners_.find(name);
      if (owner == owners_.end() || !TRY(about(name, is_rewritten(owner->second)))) continue;
      // What a copy shares with its original is not its to take back.
      return Rewrite{options_.location.path_of(name),
                     std::max(differences_.at(name), pieces_of_[owner->second].front())};
    }
    for (std::size_t id = 0; id < is_found_.size(); ++id) {
      if (is_found_[id] != ledger_.files[id].is_present) {
        ledger_.edit(id).is_present = is_found_[id];
      }
    }
    TRY(take_all_rows(new_names));
    return std::nullopt;
  }

 private:
  // A file none of whose rows are numbered as its own: a new one, or a copy that has changed.
  struct Unread {
    std::string name;
    std::optional<std::size_t> id;
    bool is_copy = false;
  };

  Result<> take_all_rows(const std::vector<std::string>& new_names) {
    std::vector<Unread> unread;
    for (const auto& [id, name] : changed_) {
      if (pieces_of_[id].empty()) unread.push_back({name, id});
    }
    for (const std::string& name : new_names) unread.push_back({name});
    // A copy may have been made before its original grew, or after.
    if (!changed_.empty()) {
      for (Unread& file : unread) TRY(about(file.name, recognise_copy(file)));
    }
    for (const auto& [id, name] : changed_) {
      if (!pieces_of_[id].empty()) TRY(about(name, take_rows(name, id)));
    }
    for (Unread& file : unread) {
      TRY(about(file.name, recognise_copy(file)));
      if (!file.is_copy && TRY(about(file.name, may_become_a_copy(file.name)))) continue;
      TRY(about(file.name, take_rows(file.name, file.id)));
    }
    return {};
  }

  // For a file whose name has other content. It has only moved if a copy has all its rows.
  Result<bool> is_rewritten(std::size_t id) {
    if (is_found_[id] || pieces_of_[id].empty()) return false;
    const auto is_found = [this](std::size_t file) -> bool { return is_found_[file]; };
    if (!ledger_.find_holder(ledger_.pieces[pieces_of_[id].back()], is_found)) return true;
    return ledger_.files[id].is_present && TRY(is_edited(id));
  }

  // For a file whose name has other content: unlike one that was rotated, it begins as it did.
  Result<bool> is_edited(std::size_t id) {
    return std::ranges::contains(TRY(twins_of(ledger_.files[id].name)), id);
  }

  // With those that it shares as a copy, in order.
  std::vector<std::size_t> all_pieces_of(std::size_t id) const {
    std::vector<std::size_t> pieces = pieces_of_[id];
    for (auto copy = ledger_.copies.find(id); copy != ledger_.copies.end();
         copy = ledger_.copies.find(copy->second.original)) {
      const auto is_shared = [&](std::size_t piece) {
        return ledger_.pieces[piece].to.row <= copy->second.through;
      };
      pieces.append_range(pieces_of_[copy->second.original] | std::views::take_while(is_shared));
    }
    std::ranges::sort(pieces);
    return pieces;
  }

  std::int64_t rows_of(std::size_t id) const {
    std::int64_t rows = 0;
    for (const std::size_t piece : all_pieces_of(id)) rows += ledger_.pieces[piece].rows();
    return rows;
  }

  // The known files that have the same first row.
  Result<std::vector<std::size_t>> twins_of(const std::string& name) {
    if (by_first_row_.empty()) return {};
    if (!first_rows_.contains(name)) {
      const auto reader = TRY(open_partitioned(options_.location, name));
      first_rows_[name] = TRY(reader->next(1, OpenLine::kTake)).hashes;
    }
    if (first_rows_.at(name).empty()) return {};
    const auto [first, end] = by_first_row_.equal_range(first_rows_.at(name).front());
    return std::ranges::subrange(first, end) | std::views::values | std::ranges::to<std::vector>();
  }

  // An object is never seen half written.
  OpenLine open_line() const {
    return options_.is_continuous && !options_.location.bucket ? OpenLine::kLeave : OpenLine::kTake;
  }

  Result<Mark> digest_rows(FileReader& reader, std::int64_t most_rows) const {
    Mark end;
    while (end.row < most_rows) {
      if (stop_.stop_requested()) return stopped();
      const Chunk chunk = TRY(reader.next(std::min(kChunkRows, most_rows - end.row), open_line()));
      if (chunk.size() == 0) break;
      end = end.then(chunk.hashes);
    }
    return end;
  }

  Result<Content> content_of(const std::string& name) {
    Content& content = scanner_.contents_[name];
    if (content.stamp != stamps_.at(name)) {
      const auto reader = TRY(open_partitioned(options_.location, name));
      const Mark end = TRY(digest_rows(*reader, INT64_MAX));
      content = {stamps_.at(name), std::chrono::steady_clock::now(), end, reader->remarks().lack};
    }
    return content;
  }

  template <class T>
  Result<T> about(const std::string& name, const Result<T>& result) const {
    if (result) return result;
    return std::unexpected(Error(result.error()).during(options_.location.path_of(name)));
  }

  Result<bool> recognise_in_place(const std::string& name) {
    const std::string& stamp = stamps_.at(name);
    const auto seen = scanner_.seen_.find(name);
    const bool was_seen = seen != scanner_.seen_.end();
    const auto owner = owners_.find(name);
    if (owner == owners_.end()) return false;
    const std::size_t id = owner->second;
    if (!ledger_.files[id].is_present ||
        (was_seen ? seen->second : ledger_.files[id].stamp) != stamp) {
      const bool is_followed = was_seen && identity_in(seen->second) == identity_in(stamp) &&
                               size_in(seen->second) != size_in(stamp);
      if (const auto piece = TRY(first_difference(id, name, is_followed))) {
        differences_[name] = *piece;
        return false;
      }
      changed_[id] = name;
    }
    is_found_[id] = true;
    identities_.insert(identity_in(stamp));
    return true;
  }

  Result<bool> recognise_renamed(const std::string& name) {
    const std::vector<std::size_t> twins = TRY(twins_of(name));
    for (const std::size_t id : twins) {
      if (is_found_[id] || !TRY(may_have_become(id, name))) continue;
      if (TRY(first_difference(id, name, /*is_followed=*/false))) continue;
      rename(id, name);
      is_found_[id] = true;
      changed_[id] = name;
      return true;
    }
    return false;
  }

  void rename(std::size_t id, const std::string& name) {
    options_.log.info("source '{}': '{}' was '{}', so those rows are not read again",
                      options_.source, options_.location.path_of(name), ledger_.files[id].name);
    ledger_.edit(id).name = name;
  }

  // Equal rows are not enough: this month's payouts may well begin as last month's did.
  Result<bool> may_have_become(std::size_t id, const std::string& name) {
    const KnownFile& old = ledger_.files[id];
    const std::string& stamp = stamps_.at(name);
    const bool was_rotated = differences_.contains(old.name) && !TRY(is_edited(id));
    const bool was_compressed_or_not =
        name.starts_with(old.name + '.') || old.name.starts_with(name + '.');
    const bool was_unfinished = old.stamp.empty();
    return was_rotated || was_compressed_or_not || was_unfinished ||
           identity_in(old.stamp) == identity_in(stamp) ||
           time_written_in(old.stamp) == time_written_in(stamp);
  }

  // A copy has all the rows of a known file and no others.
  Result<> recognise_copy(Unread& file) {
    const std::string& name = file.name;
    if (file.is_copy || is_as_seen(name)) return {};
    const std::vector<std::size_t> twins = TRY(twins_of(name));
    if (twins.empty()) return {};
    const Mark end = TRY(content_of(name)).end;
    file.is_copy = file.id && rows_of(*file.id) == end.row;
    if (file.is_copy) return {};
    for (const std::size_t twin : twins) {
      const std::uint64_t digest = ledger_.files[twin].digest;
      if ((digest != 0 && digest != end.digest) || rows_of(twin) != end.row) continue;
      if (TRY(first_difference(twin, name, /*is_followed=*/false))) continue;
      if (file.id) ledger_.edit(*file.id).is_present = false;
      file.id = TRY(note_copy(twin, name));
      file.is_copy = true;
      break;
    }
    return {};
  }

  // Returns the known file that has the name from now on.
  Result<std::size_t> note_copy(std::size_t original, const std::string& name) {
    if (!ledger_.files[original].is_present) {
      rename(original, name);
      ledger_.edit(original).is_present = true;
      return original;
    }
    const std::size_t id = TRY(ledger_.add_copy(original, name));
    pieces_of_.emplace_back();
    options_.log.info(
        "source '{}': '{}' is skipped: its content is identical to that of '{}', so those rows are "
        "not read again",
        options_.source, options_.location.path_of(name), ledger_.files[original].name);
    return id;
  }

  // Copying takes a while, and can stall in the middle of a row.
  Result<bool> may_become_a_copy(const std::string& name) {
    if (!options_.is_continuous || is_as_seen(name)) return false;
    const std::vector<std::size_t> twins = TRY(twins_of(name));
    if (twins.empty()) return false;
    const Content content = TRY(content_of(name));
    const bool has_older_twin = twins.front() < is_found_.size();
    if (has_older_twin && std::chrono::steady_clock::now() - content.since < kQuietTimeOfCopies) {
      return true;
    }
    if (content.lack.empty()) return false;
    for (const std::size_t twin : twins) {
      if (!ledger_.files[twin].is_present || rows_of(twin) <= content.end.row) continue;
      const auto reader = TRY(open_partitioned(options_.location, ledger_.files[twin].name));
      if (TRY(digest_rows(*reader, content.end.row)) != content.end) continue;
      TRY(note_unfinished(name, content.lack));
      scanner_.seen_[name] = content.stamp;
      return true;
    }
    return false;
  }

  bool is_as_seen(const std::string& name) const {
    const auto seen = scanner_.seen_.find(name);
    return seen != scanner_.seen_.end() && seen->second == stamps_.at(name);
  }

  Result<std::optional<std::size_t>> first_difference(std::size_t id, const std::string& name,
                                                      bool is_followed) {
    std::vector<std::size_t> pieces = all_pieces_of(id);
    if (is_followed && pieces.size() > kMostPiecesCompared) {
      pieces = {pieces.front(), pieces.back()};
      partly_compared_.insert(id);
    }
    const auto reader = TRY(open_partitioned(options_.location, name));
    for (const std::size_t piece : pieces) {
      if (stop_.stop_requested()) return stopped();
      // In other contents, the old offset may be in the middle of anything.
      const auto chunk = ledger_.pieces[piece].read(*reader);
      if (!chunk || !*chunk) return piece;
    }
    return std::nullopt;
  }

  Result<> take_rows(const std::string& name, std::optional<std::size_t> id) {
    const std::string& stamp = stamps_.at(name);
    if (!id && is_as_seen(name)) return {};
    const std::string path = options_.location.path_of(name);
    std::error_code ignored;
    const auto written = std::filesystem::last_write_time(path, ignored);
    const auto reader = TRY(open_partitioned(options_.location, name));
    const Remarks& remarks = reader->remarks();
    if (id && !TRY(ledger_.pieces[all_pieces_of(*id).back()].read(*reader))) {
      return fail("it was rewritten while it was being read", "start the pipeline again");
    }
    const auto read_next = [&]() -> Result<std::unique_ptr<Parsing>> {
      if (stop_.stop_requested()) return stopped();
      Chunk chunk = TRY(reader->next(kChunkRows, open_line()));
      if (chunk.size() > 0 && remarks.ending == Ending::kOpenLine && !options_.location.bucket)
        TRY(check_is_at_rest(path, written));
      return std::make_unique<Parsing>(std::move(chunk));
    };
    // No row is written until all are checked, so each chunk is parsed while the next is read.
    for (auto current = TRY(read_next());;) {
      const Chunk& chunk = current->chunk;
      // A failure here is reported after any in this chunk, whose lines come first.
      auto following = chunk.size() > 0 ? read_next() : nullptr;
      TRY(check_(TRY(current->table.get()), chunk, path));
      if (chunk.size() == 0) break;
      TRY(ledger_.append(id.value_or(ledger_.files.size()), chunk));
      if (!id) id = add_file(name, chunk.hashes.front(), remarks.guess);
      note_rows(*id, chunk);
      current = TRY(std::move(following));
    }
    if (remarks.ending == Ending::kUnfinished) TRY(note_unfinished(name, remarks.lack));
    if (id) {
      const std::string checked = partly_compared_.contains(*id) ? unconfirmed(stamp) : stamp;
      ledger_.edit(*id).stamp = remarks.ending == Ending::kUnfinished ? "" : checked;
    }
    scanner_.seen_[name] = stamp;
    scanner_.contents_.erase(name);
    return {};
  }

  // After the ledger has taken the chunk.
  void note_rows(std::size_t id, const Chunk& chunk) {
    std::vector<std::size_t>& pieces = pieces_of_[id];
    const bool is_first = pieces.empty() && !ledger_.copies.contains(id);
    if (std::uint64_t& digest = ledger_.edit(id).digest; is_first || digest != 0) {
      digest = Mark{.digest = digest}.then(chunk.hashes).digest;
    }
    const std::size_t last = ledger_.pieces.size() - 1;
    if (pieces.empty() || pieces.back() != last) pieces.push_back(last);
  }

  std::size_t add_file(const std::string& name, std::uint64_t first_row_hash,
                       const std::string& guess) {
    const std::string path = options_.location.path_of(name);
    if (!guess.empty()) options_.log.warn("source '{}': {}: {}", options_.source, path, guess);
    if (const auto twin = by_first_row_.find(first_row_hash); twin != by_first_row_.end()) {
      options_.log.warn(
          "source '{}': '{}' begins with the same row as '{}', but is not a copy of it; all its "
          "rows are read as new ones",
          options_.source, path, ledger_.files[twin->second].name);
    }
    const std::size_t id = ledger_.files.size();
    ledger_.files.emplace_back();
    pieces_of_.emplace_back();
    ledger_.edit(id) = {.name = name, .first_row_hash = first_row_hash};
    by_first_row_.emplace(first_row_hash, id);
    return id;
  }

  Result<> note_unfinished(const std::string& name, const std::string& lack) {
    if (!options_.is_continuous) {
      return fail(lack,
                  "correct it; if it is still being written, wait, or use the continuous mode");
    }
    if (scanner_.warned_of_.insert(name).second) {
      options_.log.warn("source '{}': waiting for the rest of '{}': {}", options_.source,
                        options_.location.path_of(name), lack);
    }
    return {};
  }

  FileScanner& scanner_;
  const Options& options_;
  Ledger& ledger_;
  const std::map<std::string, std::string>& stamps_;
  const Check& check_;
  std::stop_token stop_;

  std::vector<std::vector<std::size_t>> pieces_of_;  // Without those that a copy shares.
  std::map<std::string, std::vector<std::uint64_t>> first_rows_;  // One hash, or none, by name.

  // Of the files that the ledger had at first.
  std::set<std::size_t> partly_compared_;
  std::vector<bool> is_found_;
  std::map<std::string, std::size_t> owners_;  // A removed file keeps its name.
  std::map<std::size_t, std::string> changed_;
  std::map<std::string, std::size_t> differences_;  // From the name's owner, as a piece.

  std::multimap<std::uint64_t, std::size_t> by_first_row_;
  std::set<std::string_view> identities_;
};

Result<std::optional<FileScanner::Rewrite>> FileScanner::update(Ledger& ledger, const Check& check,
                                                                std::stop_token stop) {
  Listing listing = TRY(list_files(options_.location));
  if (const auto& others = listing.of_other_formats;
      !others.empty() && !std::exchange(has_reported_others_, true)) {
    options_.log.warn(
        "source '{}' skips files whose names end as another format's do, such as '{}'",
        options_.source, options_.location.path_of(others.front()));
  }
  const auto is_gone = [&](const std::string& name) { return !listing.stamps.contains(name); };
  for (int round = 1;; ++round) {
    std::erase_if(seen_, [&](const auto& entry) { return is_gone(entry.first); });
    std::erase_if(contents_, [&](const auto& entry) { return is_gone(entry.first); });
    std::erase_if(warned_of_, is_gone);
    auto outcome = Round(*this, ledger, listing, check, stop).run();
    if ((outcome && !*outcome) || round == kMostRounds || stop.stop_requested()) return outcome;
    // It may only have met a file in the middle of being moved or replaced.
    Listing newer = TRY(list_files(options_.location));
    if (newer.stamps == listing.stamps) return outcome;
    listing = std::move(newer);
  }
}

}  // namespace penstock::sources::file
