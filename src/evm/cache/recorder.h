#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "evm/cache/chain_cache.h"
#include "evm/cache/pieces.h"

namespace penstock::evm {

// Gathers what one reader has read into entries, and writes them on another thread. While the
// newest entry is small, each save replaces it, so following the head makes few files.
class Recorder {
 public:
  // `key` lacks only its blocks. `scope` is each entry's head.
  Recorder(ChainCache& cache, CacheKey key, std::string scope)
      : cache_(cache), key_(std::move(key)), scope_(std::move(scope)) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  // To be called before each read. What it has from `first_block` on may be of a fork that has
  // lost, and must not be continued even if those blocks now come from elsewhere.
  void go_back_to(std::int64_t first_block);
  void add(std::int64_t first_block, const Piece& piece, bool is_history);
  // The reader has caught up.
  void rest();

 private:
  using Clock = std::chrono::steady_clock;

  struct End {
    std::int64_t block = 0;
    std::size_t offset = 0;  // In `body_`.
  };

  void drop_if_cleared();
  void save_if_due();
  void save(bool is_complete);

  ChainCache& cache_;
  CacheKey key_;
  std::string scope_;
  std::string body_;
  std::vector<End> ends_;  // Of its pieces.
  bool has_history_ = false;
  bool has_changed_ = false;
  std::optional<CacheKey> saved_;  // An earlier form of this entry.
  Clock::time_point saved_at_ = Clock::now();
  // It hands its buffer back, since fresh memory costs more than filling it. Last, so that it is
  // waited for before the rest goes.
  std::future<std::string> writing_;
};

}  // namespace penstock::evm
