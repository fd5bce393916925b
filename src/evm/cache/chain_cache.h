#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "evm/chain/block.h"
#include "http/url.h"

namespace penstock::evm {

struct CacheOptions {
  std::filesystem::path folder;
  std::int64_t most_bytes = std::int64_t{10} << 30U;  // 0 turns it off.
  std::optional<std::int64_t> bytes_kept_free;        // By default it depends on the disk's size.
  bool is_read_only = false;
};

// Names an entry, which is one file.
struct CacheKey {
  std::filesystem::path section;  // Its folder: the chain's id, and then the kind of data.
  BlockSpan blocks;
  std::uint64_t subject = 0;   // A digest of what was asked for.
  std::uint64_t endpoint = 0;  // A digest of who answered.

  std::string path() const;
};

std::uint64_t cache_digest(std::string_view text);
// Only of what is safe to show, so it also outlasts a change of the key.
inline std::uint64_t cache_digest(const http::Url& url) { return cache_digest(url.origin()); }

// A bounded folder of checksummed entries, which any number of processes share. It knows nothing of
// what they hold. No run depends on it, so reading and writing never fail: an entry is then
// missing. Safe to call from several threads.
class ChainCache {
 public:
  // Also to be raised when a dataset's rows change, so that old ones are not mixed with new.
  static constexpr std::int64_t kVersion = 2;

  // Each has a checksum of its own, so that the head can be read alone.
  enum class Part : std::uint8_t { kHead, kBody };

  struct Stored {
    CacheKey key;
    std::int64_t bytes = 0;  // On disk.
    std::filesystem::file_time_type used_at;
  };

  // Touches nothing yet.
  ChainCache(CacheOptions options, Log log) : options_(std::move(options)), log_(std::move(log)) {}

  const CacheOptions& options() const { return options_; }
  std::int64_t bytes_kept_free() const;
  // Fails if a newer program has filled the folder.
  Result<> check_format() const;
  bool is_on();
  bool is_writable() { return !options_.is_read_only && is_on(); }

  std::vector<CacheKey> list(const std::filesystem::path& section) const;
  std::vector<Stored> list_all() const;
  bool has(const CacheKey& key) const;
  // Removes an entry that is damaged.
  std::optional<std::string> read(const CacheKey& key, Part part);
  // Makes room by removing the entries that were used longest ago.
  void write(const CacheKey& key, std::string_view head, std::string_view body);
  void remove(const CacheKey& key);

  // Removes the endpoint's entries. No process that is running now stores any more of them.
  void forget(const http::Url& endpoint);
  // Of one chain, or of all. Returns how many bytes that has freed.
  Result<std::int64_t> clear(std::optional<std::int64_t> chain_id);

 private:
  using Time = std::filesystem::file_time_type;

  std::filesystem::path caught_file(std::uint64_t endpoint) const;
  bool was_caught_since(std::uint64_t endpoint, Time time) const;
  Result<> store(const CacheKey& key, std::string_view head, std::string_view body);
  void release_memory_after(const std::filesystem::path& written);
  // These need the lock.
  std::int64_t used_bytes() const;
  Result<> set_used_bytes(std::int64_t bytes) const;
  Result<bool> make_room(std::int64_t bytes);

  CacheOptions options_;
  Log log_;
  Time opened_at_ = Time::clock::now();
  std::once_flag has_checked_format_;
  bool has_known_format_ = false;
  std::atomic<bool> has_told_of_trouble_ = false;
  std::mutex mutex_;
  std::deque<std::filesystem::path> last_written_;
};

}  // namespace penstock::evm
