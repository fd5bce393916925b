#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "base/log.h"
#include "lookup/cached_keys.h"
#include "lookup/pool.h"

namespace penstock::lookup {

// Keeps a cache of a store up to date, on a thread of its own. Safe to call from several threads.
//
// Rows that are newer than the cache wait for a refresh, or where that is costly, go by the store.
class Cache {
 public:
  // With an interval of zero, all rows count as new. With `may_lag`, none do, and while the store
  // is away the keys last seen are served. `name` says in messages whose it is.
  Cache(Store& store, std::chrono::milliseconds interval, bool may_lag, std::string name, Log log);

  // Reads all keys; the first success starts the refreshing.
  Result<> load(std::stop_token stop);
  Result<std::unique_ptr<ValuedSnapshot>> view(Moment as_of, std::stop_token stop);
  Result<SomeKeys> keys_if_at_most(std::size_t most, Moment as_of, std::stop_token stop);
  // Fills the store, and shows the outcome to every later view.
  Result<> fill(const TableCommit& filling, std::stop_token stop);
  std::size_t size() { return cached_keys_.size(); }
  std::chrono::milliseconds age() const;
  // How old the keys are, if refreshes fail or are overdue.
  std::optional<std::chrono::seconds> staleness() const;

 private:
  using Clock = std::chrono::steady_clock;

  // Whether the cache has every edit up to then, after a refresh if that is cheap.
  Result<bool> catch_up(Moment as_of, std::stop_token stop);
  Result<> reload(ChangeFeed& feed, std::stop_token stop);
  Result<> refresh(ChangeFeed& feed, std::stop_token stop);
  void refresh_or_report(std::stop_token stop);
  void keep_fresh(std::stop_token stop);

  Store& store_;
  std::chrono::milliseconds interval_;
  bool may_lag_;
  std::string name_;
  Log log_;
  CachedKeys cached_keys_;

  // Whoever borrows the one feed may change the cache and the next two members. So a refresh
  // never applies an answer from before a filling after it.
  Pool<ChangeFeed> feed_;
  bool in_doubt_ = false;  // The last filling may or may not have happened.
  std::size_t filled_since_refresh_ = 0;

  mutable std::mutex mutex_;
  Clock::time_point refreshed_at_;
  Moment complete_at_;
  bool is_costly_ = false;
  std::optional<Error> failure_;  // Of the last refresh.
  std::jthread thread_;           // Last, so that it ends before the rest goes.
};

}  // namespace penstock::lookup
