#include "sinks/outbox/state_files.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/private_file.h"
#include "base/text/file.h"
#include "config/home.h"
#include "connector/digest.h"
#include "connector/slice.h"
#include "connector/streams.h"

namespace penstock::sinks::outbox {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".sqlite";
// In a shard's folder; it holds the shard's name.
constexpr std::string_view kNameFile = "shard";
constexpr std::size_t kMaxNameBytes = std::size_t{1} << 20U;

fs::path state_folder_of(const fs::path& file) { return file.parent_path().parent_path(); }

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code ignored;
  const fs::directory_iterator entries(folder, ignored);
  std::vector<fs::path> paths(fs::begin(entries), fs::end(entries));
  std::ranges::sort(paths);
  return paths;
}

// The first is the undivided pipeline's, which is empty.
Result<std::vector<std::string>> shards_in(const fs::path& folder) {
  std::vector<std::string> names{""};
  for (const fs::path& entry : entries_of(folder)) {
    if (std::error_code ignored; !fs::exists(entry / kNameFile, ignored)) continue;
    names.push_back(TRY(read_text_file(entry / kNameFile, kMaxNameBytes)));
  }
  return names;
}

StoredSink::Writes where_it_writes(const OutboxState& other, bool is_of_pipeline,
                                   const StateStore::Owner& owner) {
  using enum StoredSink::Writes;
  if (!other.destination.empty())
    return other.destination == owner.destination ? kHere : kElsewhere;
  // The target tells only a part of the destination, and a webhook has none.
  const bool may_be_here =
      other.target == owner.target && (is_of_pipeline || other.sink == owner.sink);
  return may_be_here ? kUnknown : kElsewhere;
}

Result<> remove_database(const fs::path& file) {
  for (const char* suffix : {"", "-wal", "-shm"}) TRY(remove_file(fs::path(file) += suffix));
  return {};
}

Result<> rename_in(const fs::path& file, StateStore::Owner owner, const Adoption& adoption) {
  // As they are stored, so that nothing is withdrawn as if the SQL had changed.
  owner.definitions = TRY(state_in(file)).value_or(OutboxState()).definitions;
  StateStore state_store(TRY(open_state_file(file)), std::move(owner));
  TRY(state_store.open({}));
  return state_store.rename_streams(adoption.streams);
}

}  // namespace

Result<Sqlite> open_state_file(const fs::path& file) {
  return Sqlite::open(file, "restore the file, or delete it to have the sink start as a new one");
}

Result<std::optional<OutboxState>> state_in(const fs::path& file) {
  if (std::error_code ignored; !fs::exists(file, ignored)) return std::nullopt;
  Sqlite database = TRY(open_state_file(file));
  return database.transaction([&] { return read_state(database); });
}

// A sink's name may hold any character.
fs::path file_of_sink(const fs::path& state_folder, const std::string& sink,
                      const std::string& target) {
  return state_folder / config::kSinksFolder / (digest(sink + '\0' + target) += kExtension);
}

fs::path file_of_shard(const fs::path& file, const std::string& shard) {
  return shard.empty() ? file : file.parent_path() / digest(shard) / file.filename();
}

Result<> note_name_of_shard(const fs::path& file, const std::string& shard) {
  return write_private_file(file_of_shard(file, shard).parent_path() / kNameFile, shard);
}

Result<std::vector<ShardPosition>> overlapping_of(const fs::path& file, const std::string& shard) {
  std::vector<ShardPosition> overlapping;
  for (const std::string& name : TRY(shards_in(file.parent_path()))) {
    if (!TRY(shards_overlap(shard, name))) continue;
    const auto saved = TRY(state_in(file_of_shard(file, name)));
    if (!saved || !has_begun(saved->writers.front().confirmed)) continue;
    SinkState state{.origin = saved->origin, .definitions = saved->definitions};
    for (const WriterState& writer : saved->writers) state.writers.push_back(writer.confirmed);
    overlapping.push_back(
        {.shard = name, .state = std::move(state), .incarnation = saved->incarnation});
  }
  return overlapping;
}

Result<Checkpoint> furthest_in(const fs::path& folder) {
  Checkpoint furthest;
  for (const fs::path& entry : entries_of(folder)) {
    if (entry.extension() != kExtension) continue;
    const auto saved = TRY(state_in(entry));
    if (!saved) continue;
    Checkpoint delivered;
    for (const WriterState& writer : saved->writers) keep_earliest(delivered, writer.confirmed);
    keep_furthest(furthest, {.origin = saved->origin, .writers = {delivered}});
  }
  return furthest;
}

Result<std::vector<StoredSink>> sinks_beside(const fs::path& file, const StateStore::Owner& owner) {
  std::vector<StoredSink> sinks;
  for (const fs::path& pipeline : entries_of(state_folder_of(file).parent_path())) {
    const bool is_own = pipeline == state_folder_of(file);
    const fs::path folder = pipeline / config::kSinksFolder;
    for (const std::string& shard : TRY(shards_in(folder))) {
      for (const fs::path& entry : entries_of(shard.empty() ? folder : folder / digest(shard))) {
        if (entry.extension() != kExtension) continue;
        // A damaged file is for its own sink to report.
        const auto saved = state_in(entry).value_or(std::nullopt);
        if (!saved) continue;
        const auto writes = where_it_writes(*saved, is_own, owner);
        if (!is_own && writes == StoredSink::Writes::kElsewhere) continue;
        sinks.push_back({.pipeline = pipeline.filename(),
                         .sink = saved->sink,
                         .shard = shard,
                         .writes = writes,
                         .follows_name = entry.filename() == file.filename(),
                         .state = saved->as_state(),
                         .way_to_forget = "delete " + entry.string()});
      }
    }
  }
  return sinks;
}

// A crash leaves the old file, the new one or both, and the sink resumes from either.
Result<> adopt_state_store(const fs::path& file, const StateStore::Owner& owner,
                           const Adoption& adoption) {
  const fs::path old = file_of_sink(state_folder_of(file).parent_path() / adoption.pipeline,
                                    adoption.sink, owner.target);
  if (old == file) return rename_in(file, owner, adoption);
  if (!TRY(state_in(old))) return {};

  const fs::path copy = fs::path(file) += ".new";
  TRY(make_private_folder(file.parent_path()));
  TRY(remove_database(copy));
  {
    Sqlite database = TRY(open_state_file(old));
    TRY(database.execute("UPDATE sink SET epoch = epoch + 1"));
    TRY(database.execute("VACUUM INTO ?", {copy.native()}));
  }
  TRY(rename_in(copy, owner, adoption));
  TRY(remove_database(file));
  TRY(rename_for_good(copy, file));
  return remove_database(old);
}

}  // namespace penstock::sinks::outbox
