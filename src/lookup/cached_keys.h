#pragma once

#include <memory>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "lookup/snapshot.h"
#include "lookup/store.h"

namespace penstock::lookup {

// A table's keys in memory. One thread at a time changes it, while any number use views, each of
// which goes on seeing the keys as they were when it was made.
//
// It knows where the pipeline found a key only for recent keys. For an old row, such as one that a
// new sink reads, a view asks the store about the keys that are present.
class CachedKeys {
 public:
  explicit CachedKeys(Store& store) : store_(store) {}

  std::unique_ptr<ValuedSnapshot> view();
  std::size_t size();
  SomeKeys keys_if_at_most(std::size_t most);

  // For the changing thread only.
  const Contents& contents() const { return *contents_; }
  void apply(ChangeFeed::Update update);
  void apply(const TableCommit& filling, std::span<const KeyChange> outcome);
  void replace(const RecentKeys& recent);

 private:
  class Snapshot;

  void change(const KeyChange& change);
  void note_position(const KeyChange& change);

  Store& store_;
  std::shared_mutex mutex_;
  std::shared_ptr<Contents> contents_ = std::make_shared<Contents>();
  std::vector<Snapshot*> snapshots_;
  Position settled_ = Presence::kAlways;
  absl::flat_hash_map<std::string, Position> found_at_;  // Only those after `settled_`.
};

}  // namespace penstock::lookup
