#include "evm/cache/chain_cache.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <thread>

#include <fcntl.h>
#include <fmt/format.h>
#include <re2/re2.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/private_file.h"

namespace penstock::evm {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFormatWords = "penstock chain cache ";
constexpr std::int64_t kDiskBlock = 4096;
constexpr std::int64_t kLeastKeptFree = std::int64_t{1} << 30U;
constexpr std::int64_t kMostKeptFree = std::int64_t{10} << 30U;
constexpr std::size_t kLargeEntryBytes = std::size_t{1} << 20U;
constexpr std::size_t kEntriesInMemory = 4;
constexpr int kLockAttempts = 200;
constexpr std::chrono::milliseconds kLockPause{5};

// What a file begins with: for its head and its body, which follow.
struct Preamble {
  std::array<std::uint64_t, 2> sizes{};
  std::array<std::uint64_t, 2> checksums{};
};

// It covers the name too, which says what the entry holds.
std::uint64_t checksum_of(const CacheKey& key, std::string_view bytes) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(),
                              cache_digest(key.path()) + ChainCache::kVersion);
}

std::int64_t on_disk(std::uintmax_t size) {
  return (static_cast<std::int64_t>(size) + kDiskBlock - 1) / kDiskBlock * kDiskBlock;
}

std::optional<CacheKey> key_named(const fs::path& section, const std::string& name) {
  static const RE2 pattern(R"((\d+)-(\d+)-([0-9a-f]{16})-([0-9a-f]{16}))");
  CacheKey key{.section = section};
  if (!RE2::FullMatch(name, pattern, &key.blocks.first, &key.blocks.last, RE2::Hex(&key.subject),
                      RE2::Hex(&key.endpoint))) {
    return std::nullopt;
  }
  return key;
}

std::string first_line_of(const fs::path& file) {
  std::array<char, 64> line{};
  std::ifstream(file).getline(line.data(), line.size());
  return line.data();
}

// Nothing is flushed: what a power cut tears fails its checksum.
Result<> write_unflushed(const fs::path& file, std::initializer_list<std::string_view> parts) {
  const Descriptor opened(::open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  std::vector<iovec> vectors;
  ssize_t size = 0;
  for (const std::string_view part : parts) {
    vectors.push_back({const_cast<char*>(part.data()), part.size()});
    size += std::ssize(part);
  }
  errno = opened ? ENOSPC : errno;  // A short write sets none.
  if (!opened || ::writev(opened.get(), vectors.data(), static_cast<int>(vectors.size())) != size ||
      ::ftruncate(opened.get(), size) != 0) {
    return file_failure("write", file);
  }
  return {};
}

// Empty if it stays taken, so that a process that is suspended holds no other up for long.
Result<std::optional<FileLock>> lock_folder(const fs::path& folder) {
  for (int attempt = 1;; ++attempt) {
    auto lock = TRY(FileLock::try_acquire(folder / "lock"));
    if (lock || attempt == kLockAttempts) return lock;
    std::this_thread::sleep_for(kLockPause);
  }
}

bool remove_quietly(const fs::path& file) { return ::unlink(file.c_str()) == 0; }

}  // namespace

std::uint64_t cache_digest(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

std::string CacheKey::path() const {
  return fmt::format("{}/{}-{}-{:016x}-{:016x}", section.string(), blocks.first, blocks.last,
                     subject, endpoint);
}

std::int64_t ChainCache::bytes_kept_free() const {
  std::error_code error;
  const auto capacity = static_cast<std::int64_t>(fs::space(options_.folder, error).capacity);
  return options_.bytes_kept_free.value_or(
      std::clamp(capacity / 10, kLeastKeptFree, kMostKeptFree));
}

Result<> ChainCache::check_format() const {
  std::int64_t version = 0;
  if (!RE2::FullMatch(first_line_of(options_.folder / "format"),
                      fmt::format(R"({}(\d+))", kFormatWords), &version) ||
      version <= kVersion) {
    return {};
  }
  return fail(fmt::format("the chain cache in '{}' has format {}, and this Penstock knows only {}",
                          options_.folder.string(), version, kVersion),
              "use a newer Penstock, or run `penstock cache clear`");
}

bool ChainCache::is_on() {
  if (options_.most_bytes == 0) return false;
  std::call_once(has_checked_format_, [&] {
    const Result<> checked = check_format();
    has_known_format_ = checked.has_value();
    if (!checked)
      log_.warn("{}, so it is not used; {}", checked.error().message, checked.error().hint);
  });
  return has_known_format_;
}

std::vector<CacheKey> ChainCache::list(const fs::path& section) const {
  std::vector<CacheKey> keys;
  std::error_code error;
  for (fs::directory_iterator file(options_.folder / section, error), end; !error && file != end;
       file.increment(error)) {
    if (auto key = key_named(section, file->path().filename())) keys.push_back(*std::move(key));
  }
  return keys;
}

std::vector<ChainCache::Stored> ChainCache::list_all() const {
  std::vector<Stored> all;
  for (std::vector<fs::path> sections{{}}; !sections.empty();) {
    const fs::path section = std::move(sections.back());
    sections.pop_back();
    std::error_code error;
    for (fs::directory_iterator file(options_.folder / section, error), end; !error && file != end;
         file.increment(error)) {
      std::error_code gone;
      if (auto key = key_named(section, file->path().filename())) {
        const std::uintmax_t size = file->file_size(gone);
        if (!gone) all.push_back({*std::move(key), on_disk(size), file->last_write_time(gone)});
      } else if (!file->is_symlink(gone) && file->is_directory(gone)) {
        sections.push_back(section / file->path().filename());
      }
    }
  }
  return all;
}

bool ChainCache::has(const CacheKey& key) const {
  return ::access((options_.folder / key.path()).c_str(), F_OK) == 0;
}

fs::path ChainCache::caught_file(std::uint64_t endpoint) const {
  return options_.folder / fmt::format("caught-{:016x}", endpoint);
}

bool ChainCache::was_caught_since(std::uint64_t endpoint, Time time) const {
  std::error_code error;
  const Time caught_at = fs::last_write_time(caught_file(endpoint), error);
  return !error && caught_at >= time;
}

std::optional<std::string> ChainCache::read(const CacheKey& key, Part part) {
  const fs::path path = options_.folder / key.path();
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return std::nullopt;
  const auto size = static_cast<std::uint64_t>(status.st_size);
  const std::size_t index = std::to_underlying(part);
  std::error_code ignored;
  Preamble preamble;
  // Whoever caught the endpoint may have been killed before it had removed everything.
  if (!was_caught_since(key.endpoint, fs::last_write_time(path, ignored)) &&
      std::cmp_equal(::pread(file.get(), &preamble, sizeof preamble, 0), sizeof preamble) &&
      std::ranges::max(preamble.sizes) < size &&
      sizeof preamble + preamble.sizes[0] + preamble.sizes[1] == size) {
    std::string bytes(preamble.sizes[index], '\0');
    const auto offset = static_cast<off_t>(sizeof preamble + (index * preamble.sizes[0]));
    if (::pread(file.get(), bytes.data(), bytes.size(), offset) == std::ssize(bytes) &&
        checksum_of(key, bytes) == preamble.checksums[index]) {
      if (part == Part::kBody && !options_.is_read_only) ::futimens(file.get(), nullptr);
      return bytes;
    }
  }
  remove(key);
  return std::nullopt;
}

// The count is written twice, so that damage shows.
std::int64_t ChainCache::used_bytes() const {
  static const RE2 pattern(R"((\d+) (\d+))");
  std::int64_t bytes = 0;
  std::int64_t again = 0;
  if (RE2::FullMatch(first_line_of(options_.folder / "size"), pattern, &bytes, &again) &&
      bytes == again) {
    return bytes;
  }
  bytes = 0;
  for (const Stored& entry : list_all()) bytes += entry.bytes;
  return bytes;
}

Result<> ChainCache::set_used_bytes(std::int64_t bytes) const {
  return write_unflushed(options_.folder / "size", {fmt::format("{0} {0}\n", bytes)});
}

// The bytes are counted before they are written, so a kill leaves the count too high at worst.
Result<bool> ChainCache::make_room(std::int64_t bytes) {
  const auto allowed_beside = [&](std::int64_t used) {
    std::error_code error;
    const auto free = static_cast<std::int64_t>(fs::space(options_.folder, error).available);
    return std::min(options_.most_bytes, used + free - bytes_kept_free());
  };
  std::int64_t used = used_bytes();
  std::int64_t allowed = allowed_beside(used);
  if (used > 0 && used + (bytes <= allowed ? bytes : 0) > allowed) {
    std::vector<Stored> entries = list_all();
    used = 0;
    for (const Stored& entry : entries) used += entry.bytes;
    allowed = allowed_beside(used);
    // A tenth more goes, so that the folder is seldom listed.
    const std::int64_t goal = allowed - (allowed / 10) - (bytes <= allowed ? bytes : 0);
    std::ranges::sort(entries, {}, &Stored::used_at);
    for (const Stored& entry : entries) {
      if (used <= goal) break;
      const fs::path file = options_.folder / entry.key.path();
      if (remove_quietly(file)) used -= entry.bytes;
      ::rmdir(file.parent_path().c_str());  // If that was its last.
    }
  }
  const bool fits = used + bytes <= allowed;
  TRY(set_used_bytes(used + (fits ? bytes : 0)));
  if (!fits && allowed < options_.most_bytes && !has_told_of_trouble_.exchange(true)) {
    log_.info("the chain cache in '{}' takes no more, to leave {} MiB of its disk free",
              options_.folder.string(), bytes_kept_free() >> 20U);
  }
  return fits;
}

// Gigabytes that are seldom read again would push a database's pages out of memory, and the kernel
// fills a page that it has just had back faster than a fresh one. The first advice starts a file's
// way to the disk, and a later one drops its pages. Neither waits.
void ChainCache::release_memory_after(const fs::path& written) {
  const std::scoped_lock lock(mutex_);
  last_written_.push_back(written);
  for (const fs::path& file : last_written_) {
    if (const Descriptor opened(::open(file.c_str(), O_RDONLY | O_CLOEXEC)); opened)
      ::posix_fadvise(opened.get(), 0, 0, POSIX_FADV_DONTNEED);
  }
  if (last_written_.size() == kEntriesInMemory) last_written_.pop_front();
}

Result<> ChainCache::store(const CacheKey& key, std::string_view head, std::string_view body) {
  const fs::path& folder = options_.folder;
  const Preamble preamble{{head.size(), body.size()},
                          {checksum_of(key, head), checksum_of(key, body)}};
  TRY(make_private_folder(folder));
  const auto lock = TRY(lock_folder(folder));
  if (!lock) return {};
  const std::string format = fmt::format("{}{}", kFormatWords, kVersion);
  if (first_line_of(folder / "format") != format) {
    TRY(check_format());
    TRY(write_unflushed(folder / "format", {format, "\n"}));
  }
  if (!TRY(make_room(on_disk(sizeof preamble + head.size() + body.size())))) return {};

  fs::path section = folder;
  for (const fs::path& step : key.section) ::mkdir((section /= step).c_str(), S_IRWXU);
  const fs::path partial = folder / "partial";  // So kills leave one such file at most.
  const fs::path file = folder / key.path();
  const std::string_view start(reinterpret_cast<const char*>(&preamble), sizeof preamble);
  Result<> written = write_unflushed(partial, {start, head, body});
  if (written && ::rename(partial.c_str(), file.c_str()) != 0) written = file_failure("make", file);
  if (!written) remove_quietly(partial);
  if (was_caught_since(key.endpoint, opened_at_)) remove_quietly(file);
  if (body.size() >= kLargeEntryBytes) release_memory_after(file);
  return written;
}

void ChainCache::write(const CacheKey& key, std::string_view head, std::string_view body) {
  if (!is_writable() || was_caught_since(key.endpoint, opened_at_)) return;
  const Result<> stored = store(key, head, body);
  if (stored || has_told_of_trouble_.exchange(true)) return;
  log_.warn("the chain cache is not being filled: {}; {}, or set PENSTOCK_CACHE_SIZE=0",
            stored.error().message, stored.error().hint);
}

void ChainCache::remove(const CacheKey& key) {
  if (options_.is_read_only) return;
  const fs::path file = options_.folder / key.path();
  const auto lock = lock_folder(options_.folder);
  const bool is_locked = lock && *lock;
  const std::int64_t used = is_locked ? used_bytes() : 0;
  std::error_code ignored;
  const std::uintmax_t size = fs::file_size(file, ignored);
  if (remove_quietly(file) && is_locked)
    std::ignore = set_used_bytes(std::max<std::int64_t>(used - on_disk(size), 0));
}

// Also while it is off or read-only here, since other runs use it. It does not wait for the lock.
void ChainCache::forget(const http::Url& endpoint) {
  std::error_code ignored;
  if (is_writable()) std::ignore = make_private_folder(options_.folder);
  if (!fs::is_directory(options_.folder, ignored) || !check_format()) return;
  const std::uint64_t digest = cache_digest(endpoint);
  std::ignore = write_unflushed(caught_file(digest), {});
  fs::last_write_time(caught_file(digest), Time::clock::now(), ignored);
  std::size_t count = 0;
  for (const Stored& entry : list_all()) {
    if (entry.key.endpoint == digest && remove_quietly(options_.folder / entry.key.path())) ++count;
  }
  if (count == 0) return;
  remove_quietly(options_.folder / "size");
  log_.info("{} has left logs out, so the chain cache forgets what it has said", endpoint.origin());
}

Result<std::int64_t> ChainCache::clear(std::optional<std::int64_t> chain_id) {
  const fs::path& folder = options_.folder;
  std::error_code error;
  if (!fs::is_directory(folder, error)) return 0;
  if (chain_id) TRY(check_format());
  const FileLock lock = TRY(FileLock::acquire(folder / "lock"));
  TRY(remove_file(folder / "size"));
  // Only entries go, since the folder may be a link to one with other files.
  std::int64_t freed = 0;
  for (const Stored& entry : list_all()) {
    const fs::path& section = entry.key.section;
    if (chain_id && (section.empty() || *section.begin() != std::to_string(*chain_id))) continue;
    const fs::path file = folder / entry.key.path();
    if (!remove_quietly(file) && errno != ENOENT) return file_failure("remove", file);
    freed += entry.bytes;
    for (fs::path emptied = section; !emptied.empty() && ::rmdir((folder / emptied).c_str()) == 0;)
      emptied = emptied.parent_path();
  }
  if (chain_id) return freed;
  TRY(remove_file(folder / "partial"));
  TRY(remove_file(folder / "format"));
  return freed;
}

}  // namespace penstock::evm
