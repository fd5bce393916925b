#include "sources/file/survey.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <memory>
#include <thread>
#include <vector>

#include <fmt/format.h>

#include "sources/file/partitioned_file.h"

namespace penstock::sources::file {
namespace {

constexpr int kMostRounds = 4;
// A longer file that grows while it is followed is compared only at its start and its end.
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
class Survey::Round {
 public:
  Round(Survey& survey, Ledger& ledger, const Listing& listing, const Check& check,
        std::stop_token stop)
      : survey_(survey),
        options_(survey.options_),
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
      if (owner == owners_.end() || is_found_[owner->second]) continue;
      return Rewrite{options_.location.path_of(name), differences_.at(name)};
    }
    for (std::size_t id = 0; id < is_found_.size(); ++id) {
      if (is_found_[id] != ledger_.files[id].is_present) {
        ledger_.edit(id).is_present = is_found_[id];
      }
    }
    for (const auto& [id, name] : changed_) TRY(about(name, take_rows(name, id)));
    for (const std::string& name : new_names) TRY(about(name, take_rows(name, std::nullopt)));
    return std::nullopt;
  }

 private:
  template <class T>
  Result<T> about(const std::string& name, Result<T> result) const {
    return during(std::move(result), [&] { return options_.location.path_of(name); });
  }

  Result<bool> recognise_in_place(const std::string& name) {
    const std::string& stamp = stamps_.at(name);
    const auto seen = survey_.seen_.find(name);
    const bool was_seen = seen != survey_.seen_.end();
    const auto owner = owners_.find(name);
    if (owner == owners_.end()) return false;
    const std::size_t id = owner->second;
    if (!ledger_.files[id].is_present ||
        (was_seen ? seen->second : ledger_.files[id].stamp) != stamp) {
      const bool is_followed = was_seen && identity_in(seen->second) == identity_in(stamp);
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
    if (by_first_row_.empty()) return false;
    const Chunk first =
        TRY(TRY(open_partitioned(options_.location, name))->next(1, OpenLine::kTake));
    if (first.size() == 0) return false;
    for (auto [each, end] = by_first_row_.equal_range(first.hashes.front()); each != end; ++each) {
      const std::size_t id = each->second;
      if (is_found_[id] || !may_have_become(ledger_.files[id], name)) continue;
      if (TRY(first_difference(id, name, /*is_followed=*/false))) continue;
      options_.log.info("source '{}': '{}' was '{}', so those rows are not read again",
                        options_.source, options_.location.path_of(name), ledger_.files[id].name);
      ledger_.edit(id).name = name;
      is_found_[id] = true;
      changed_[id] = name;
      return true;
    }
    return false;
  }

  // Equal rows are not enough: this month's payouts may well begin as last month's did.
  bool may_have_become(const KnownFile& old, const std::string& name) const {
    const std::string& stamp = stamps_.at(name);
    const bool was_rotated = differences_.contains(old.name);
    const bool was_compressed_or_not =
        name.starts_with(old.name + '.') || old.name.starts_with(name + '.');
    const bool was_unfinished = old.stamp.empty();
    return was_rotated || was_compressed_or_not || was_unfinished ||
           identity_in(old.stamp) == identity_in(stamp) ||
           time_written_in(old.stamp) == time_written_in(stamp);
  }

  // Compressing or rotating a file makes a copy first, and then removes the original.
  bool may_be_about_to_replace(const std::string& name, std::uint64_t first_row_hash) {
    const auto [first, end] = by_first_row_.equal_range(first_row_hash);
    const auto is_here = [&](const auto& twin) {
      return twin.second < is_found_.size() && is_found_[twin.second];
    };
    if (!options_.is_continuous || std::none_of(first, end, is_here)) return false;
    const auto now = std::chrono::steady_clock::now();
    auto& [stamp, since] = survey_.copies_[name];
    if (std::exchange(stamp, stamps_.at(name)) != stamps_.at(name)) since = now;
    return now - since < kQuietTimeOfCopies;
  }

  Result<std::optional<std::size_t>> first_difference(std::size_t id, const std::string& name,
                                                      bool is_followed) const {
    std::vector<std::size_t> pieces = pieces_of_[id];
    if (is_followed && pieces.size() > kMostPiecesCompared)
      pieces = {pieces.front(), pieces.back()};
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
    const auto seen = survey_.seen_.find(name);
    if (!id && seen != survey_.seen_.end() && seen->second == stamp) return {};
    const std::string path = options_.location.path_of(name);
    std::error_code ignored;
    const auto written = std::filesystem::last_write_time(path, ignored);
    const auto reader = TRY(open_partitioned(options_.location, name));
    const Remarks& remarks = reader->remarks();
    if (id && !TRY(ledger_.pieces[pieces_of_[*id].back()].read(*reader))) {
      return fail("it was rewritten while it was being read", "start the pipeline again");
    }
    const auto read_next = [&]() -> Result<std::unique_ptr<Parsing>> {
      if (stop_.stop_requested()) return stopped();
      Chunk chunk = TRY(
          reader->next(kChunkRows, options_.is_continuous ? OpenLine::kLeave : OpenLine::kTake));
      if (chunk.size() > 0 && remarks.ending == Ending::kOpenLine)
        TRY(check_is_at_rest(path, written));
      return std::make_unique<Parsing>(std::move(chunk));
    };
    // No row is written until all are checked, so each chunk is parsed while the next is read.
    for (auto current = TRY(read_next());;) {
      const Chunk& chunk = current->chunk;
      if (!id && chunk.size() > 0 && may_be_about_to_replace(name, chunk.hashes.front())) return {};
      // A failure here is reported after any in this chunk, whose lines come first.
      auto following = chunk.size() > 0 ? read_next() : nullptr;
      TRY(check_(TRY(current->table.get()), chunk, path));
      if (chunk.size() == 0) break;
      TRY(ledger_.append(id.value_or(ledger_.files.size()), chunk));
      if (!id) id = add_file(name, chunk.hashes.front(), remarks.guess);
      current = TRY(std::move(following));
    }
    if (remarks.ending == Ending::kUnfinished) TRY(note_unfinished(name, remarks.lack));
    if (id) ledger_.edit(*id).stamp = remarks.ending == Ending::kUnfinished ? "" : stamp;
    survey_.seen_[name] = stamp;
    return {};
  }

  std::size_t add_file(const std::string& name, std::uint64_t first_row_hash,
                       const std::string& guess) {
    const std::string path = options_.location.path_of(name);
    if (!guess.empty()) options_.log.warn("source '{}': {}: {}", options_.source, path, guess);
    if (const auto twin = by_first_row_.find(first_row_hash); twin != by_first_row_.end()) {
      options_.log.warn(
          "source '{}': '{}' begins with the same row as '{}'; all its rows are read as new ones",
          options_.source, path, ledger_.files[twin->second].name);
    }
    const std::size_t id = ledger_.files.size();
    ledger_.files.emplace_back();
    ledger_.edit(id) = {.name = name, .first_row_hash = first_row_hash};
    by_first_row_.emplace(first_row_hash, id);
    return id;
  }

  Result<> note_unfinished(const std::string& name, const std::string& lack) {
    if (!options_.is_continuous) {
      return fail(lack,
                  "correct it; if it is still being written, wait, or use the continuous mode");
    }
    if (survey_.warned_of_.insert(name).second) {
      options_.log.warn("source '{}': waiting for the rest of '{}': {}", options_.source,
                        options_.location.path_of(name), lack);
    }
    return {};
  }

  Survey& survey_;
  const Options& options_;
  Ledger& ledger_;
  const std::map<std::string, std::string>& stamps_;
  const Check& check_;
  std::stop_token stop_;

  // Of the files that the ledger had at first.
  std::vector<std::vector<std::size_t>> pieces_of_;
  std::vector<bool> is_found_;
  std::map<std::string, std::size_t> owners_;  // A removed file keeps its name.
  std::map<std::size_t, std::string> changed_;
  std::map<std::string, std::size_t> differences_;  // From the name's owner, as a piece.

  std::multimap<std::uint64_t, std::size_t> by_first_row_;
  std::set<std::string_view> identities_;
};

Result<std::optional<Survey::Rewrite>> Survey::update(Ledger& ledger, const Check& check,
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
    std::erase_if(copies_, [&](const auto& entry) { return is_gone(entry.first); });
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
