#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "lookup/snapshot.h"
#include "lookup/store.h"

namespace penstock::lookup {

class Backfill;
class Cache;

// A set of text keys that can change while the pipeline runs: a store, perhaps behind a cache.
// Safe to call from several threads.
class DynamicTable {
 public:
  struct Options {
    bool ignore_case = false;
    VisibleFrom visible_from = VisibleFrom::kSameUnit;
    std::optional<std::chrono::milliseconds> refresh_interval;  // Empty: no cache.
    bool may_lag = false;  // Rows do not wait for the cache to learn of an edit.
    std::string key_column = "value";
    Columns columns;
  };

  DynamicTable(std::string name, std::unique_ptr<Store> store, Options options, const Log& log,
               std::shared_ptr<Backfill> backfill = nullptr);
  ~DynamicTable();

  const std::string& name() const { return name_; }
  // What it is called in messages.
  std::string label() const;
  const Options& options() const { return options_; }
  const Columns& columns() const { return options_.columns; }
  // Filling must go through `fill`.
  Store& store() { return *store_; }
  // Null without `backfill: true`. With it, checks must go through a Coverage.
  Backfill* backfill() const { return backfill_.get(); }

  // Those of the store, and of the backfill.
  Result<> check(std::stop_token stop);
  Result<> adopt(const std::string& pipeline, std::stop_token stop);

  // These are for a rebuild. It fills a table only if the live pipeline does not, and follows that
  // otherwise. Rows may then be checked only once `has_passed` has succeeded for their position.
  void fill_for_rebuild();
  void follow(std::function<Result<>(Position)> has_passed);
  bool is_filled_for_rebuild() const { return is_filled_for_rebuild_; }
  bool is_followed() const { return has_passed_ != nullptr; }
  Result<> check_has_passed(Position row) const {
    return is_followed() ? has_passed_(row) : Result<>();
  }

  // Call once the store is open and taken over, and before any of the following.
  Result<> load(std::stop_token stop);
  Result<std::unique_ptr<ValuedSnapshot>> view(Moment as_of, std::stop_token stop);
  Result<SomeKeys> keys_if_at_most(std::size_t most, Moment as_of, std::stop_token stop);
  Result<> fill(const TableCommit& filling, std::stop_token stop);
  // For an uncached table that is large, an estimate.
  Result<std::int64_t> count(std::stop_token stop);
  std::optional<std::chrono::milliseconds> cache_age() const;
  // How old the cached keys are, if they are older than they should be.
  std::optional<std::chrono::seconds> staleness() const;

 private:
  std::string name_;
  std::unique_ptr<Store> store_;
  Options options_;
  std::shared_ptr<Backfill> backfill_;
  std::unique_ptr<Cache> cache_;
  bool is_filled_for_rebuild_ = false;
  std::function<Result<>(Position)> has_passed_;
};

}  // namespace penstock::lookup
