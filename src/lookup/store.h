#pragma once

// What a backend of dynamic tables provides.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "lookup/columns.h"
#include "lookup/key_rows.h"
#include "lookup/key_set.h"
#include "lookup/presence.h"

namespace penstock::lookup {

// Always distinct, and as `normal_form` gives them.
using Keys = std::span<const std::string_view>;

// All of a table's keys in normal form, or empty if there are too many.
using SomeKeys = std::optional<std::vector<std::string>>;

// Keys to store, with their values for some of the table's columns.
struct Entries {
  Keys keys;
  std::span<const std::string> columns;
  std::span<const std::string> values;  // Packed, for each key; empty without columns.

  Entries part(std::size_t first, std::size_t most) const;
};

// One step of filling a table from a source. Its parts take effect in this order, all or none.
struct TableCommit {
  std::string source;
  bool starts_pass = false;            // From here on, each key's first row gives its values anew.
  std::optional<Position> undo_after;  // The keys found after it were orphaned.
  Keys keys;
  std::span<const Position> found_at;   // One for each key.
  std::span<const std::string> values;  // Likewise, packed, if the table has columns.
  Position settled;                     // Rows through here are final, and have been checked once.
  std::string progress;                 // The engine's record of how far it has come.
};

struct KeyChange {
  std::string key;
  Presence presence;
  std::uint64_t hash = 0;  // The store's own.
  std::string values;      // Packed. Empty unless the key is present and the table has columns.
};

// A table's keys, and the sum of the store's hashes of them, by which a store can tell that they
// are still right without sending them.
struct Contents {
  KeySet keys;
  std::uint64_t checksum = 0;
  KeyRows rows;  // Only of a table with columns.

  // While it is loaded: takes in one row of the table.
  void add(std::string_view key, std::uint64_t hash, std::string_view values);
};

// Where the pipeline found those of its keys that came after `settled`.
struct RecentKeys {
  Position settled = Presence::kAlways;
  std::vector<KeyChange> keys;
};

struct Takeover {
  std::string progress;       // Empty at first.
  bool is_new_table = false;  // Another has taken the place of the one that was filled.
};

// Follows a table for a cache. For one thread at a time.
class ChangeFeed {
 public:
  struct Update {
    std::optional<Contents> everything;
    std::vector<KeyChange> changes;  // Where each key was found does not matter.
    bool is_complete = true;         // Every edit that was committed before the call is in it.
    bool is_costly = false;          // A complete one costs more than looking up a batch's keys.
  };

  virtual ~ChangeFeed() = default;

  // What brings `cached`, the result of all earlier updates and fillings, up to date.
  virtual Result<Update> next(const Contents& cached, std::stop_token stop) = 0;
  // Makes the next update hold everything.
  virtual void start_over() = 0;
  virtual Result<RecentKeys> recent_keys(std::stop_token stop) = 0;
};

// Safe to call from several threads, but each source is filled by one. The engine repeats calls
// that fail with Retry::kBackoff.
class Store {
 public:
  virtual ~Store() = default;

  // Finds what would make `open`, a lookup or a filling fail, changing nothing.
  virtual Result<> check(std::stop_token stop) = 0;
  // Creates what is missing, for a pipeline that is about to run.
  virtual Result<> open(std::stop_token stop) = 0;
  // In place of `open`, for lookups alone. It changes nothing, and is false if the
  // table is missing.
  virtual Result<bool> attach(std::stop_token stop) {
    return !TRY(describe_if_missing(std::move(stop)));
  }
  // A failure never reads as "absent".
  virtual Result<std::vector<Presence>> find(Keys keys, std::stop_token stop) = 0;
  // For a table with columns: gives those of each key that is present.
  virtual Result<> values(Keys keys, const TakeValues& take, std::stop_token stop) = 0;
  // For people: the key's insertion time in seconds since 1970, if the table has one.
  virtual Result<std::optional<std::int64_t>> time_of(std::string_view /*key*/,
                                                      std::stop_token /*stop*/) {
    return std::nullopt;
  }
  virtual Result<SomeKeys> keys_if_at_most(std::size_t most, std::stop_token stop) = 0;
  // Quick, and so only an estimate for a large table.
  virtual Result<std::int64_t> count(std::stop_token stop) = 0;
  // For people, if it has no key: where it is kept, and whether that is missing or new.
  virtual Result<std::optional<std::string>> describe_if_empty(std::stop_token stop) = 0;
  // For people, if `open` would create it.
  virtual Result<std::optional<std::string>> describe_if_missing(std::stop_token stop) = 0;
  virtual std::unique_ptr<ChangeFeed> feed() = 0;

  // Before `open`: takes what the pipeline had stored under its old name, unless it has its own.
  virtual Result<> adopt(const std::string& pipeline, std::stop_token stop) = 0;

  // Takes over from any other running copy. A renamed source inherits its progress.
  virtual Result<Takeover> take_over(const std::string& source, std::stop_token stop) = 0;
  // In its place, while another copy fills the table: lookups then tell where that one found each
  // key. Returns its progress, which is empty if it has none. It changes nothing.
  virtual Result<std::string> follow(const std::string& /*source*/, std::stop_token /*stop*/) {
    return fail("its keys cannot be read while another copy fills it");
  }
  // Forgets the pipeline's progress and removes its own keys. Returns how many.
  virtual Result<std::int64_t> clear(std::stop_token stop) = 0;
  // Returns what became of each key that it touched. After a failure it may or may not have
  // happened, and repeating it is safe.
  virtual Result<std::vector<KeyChange>> fill(const TableCommit& filling, std::stop_token stop) = 0;

  // For editing by hand; these need no `open`. A key that was added so stays, whatever happens to
  // the block in which a pipeline found it. Each returns how many keys came or went.
  // The entries' values also replace those of keys that were there.
  virtual Result<std::int64_t> add(const Entries& entries, std::stop_token stop) = 0;
  virtual Result<std::int64_t> remove(Keys keys, std::stop_token stop) = 0;
  virtual Result<> list(const std::function<void(std::string_view)>& show,
                        std::stop_token stop) = 0;
  // False if there were none.
  virtual Result<bool> remove_triggers(std::stop_token stop) = 0;
};

// For a stored position that is not the one that this run committed.
std::unexpected<Error> progress_lost();
std::unexpected<Error> repeated_key(std::string_view key);

}  // namespace penstock::lookup
