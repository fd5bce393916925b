#include "state/folder.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/private_file.h"
#include "base/text/file.h"
#include "base/text/text.h"
#include "config/home.h"

namespace penstock::state {
namespace {

namespace fs = std::filesystem;

// In a shard's folder; it holds the shard's name.
constexpr std::string_view kShardFile = "shard";
constexpr std::size_t kMaxNoteBytes = std::size_t{1} << 20U;
constexpr std::string_view kMarkVersion = "1 ";

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code ignored;
  const fs::directory_iterator entries(folder, ignored);
  std::vector<fs::path> paths(fs::begin(entries), fs::end(entries));
  std::ranges::sort(paths);
  return paths;
}

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

}  // namespace

fs::path Folder::file(const Address& address) const {
  return of(address.pipeline) / address.path();
}

bool Folder::has(const Address& address) const { return is_there(file(address)); }

Result<Sqlite> Folder::open(const Address& address, std::string_view if_damaged) const {
  Sqlite database = TRY(Sqlite::open(file(address), if_damaged));
  const fs::path note = file(address).parent_path() / kShardFile;
  if (!address.shard.empty() && !is_there(note)) TRY(write_private_file(note, address.shard));
  return database;
}

Result<> Folder::remove(const Address& address) const {
  for (const char* suffix : {"", "-wal", "-shm"}) TRY(remove_file(file(address) += suffix));
  return {};
}

std::vector<std::string> Folder::pipelines() const {
  std::vector<std::string> names;
  for (const fs::path& entry : entries_of(root_)) names.push_back(entry.filename());
  return names;
}

Result<std::vector<Address>> Folder::databases_of(const std::string& pipeline) const {
  std::vector<Address> found;
  const auto add = [&](const fs::path& folder, const fs::path& part, const std::string& shard) {
    for (const fs::path& entry : entries_of(folder)) {
      if (entry.extension() != ".sqlite" || entry.filename().string().starts_with("tokens-"))
        continue;
      found.push_back({pipeline, part / entry.filename(), shard});
    }
  };
  const fs::path sinks = of(pipeline) / config::kSinksFolder;
  add(of(pipeline), "", "");
  add(sinks, config::kSinksFolder, "");
  for (const fs::path& entry : entries_of(sinks)) {
    if (!is_there(entry / kShardFile)) continue;
    add(entry, config::kSinksFolder, TRY(read_text_file(entry / kShardFile, kMaxNoteBytes)));
  }
  return found;
}

fs::path Folder::mark_file(const std::string& pipeline) const {
  return of(pipeline) / "in-postgres";
}

Result<std::optional<std::string>> Folder::mark(const std::string& pipeline) const {
  const fs::path path = mark_file(pipeline);
  if (!is_there(path)) return std::nullopt;
  const std::string text = TRY(read_text_file(path, kMaxNoteBytes));
  if (text.starts_with(kMarkVersion)) return std::string(trim(text.substr(kMarkVersion.size())));
  return fail(fmt::format("'{}' is damaged, or was stored by a newer Penstock", path.string()),
              "upgrade Penstock; or delete the file, and keep `state_secret_name` as it was");
}

Result<> Folder::set_mark(const std::string& pipeline, const std::string& id) const {
  TRY(make_private_folder(of(pipeline)));
  return write_private_file(mark_file(pipeline), fmt::format("{}{}\n", kMarkVersion, id));
}

}  // namespace penstock::state
