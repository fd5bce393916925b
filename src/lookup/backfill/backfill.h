#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/log.h"
#include "lookup/backfill/backlog.h"
#include "lookup/backfill/edits.h"
#include "lookup/backfill/ranges.h"
#include "lookup/key_set.h"

namespace penstock::lookup {

// A source whose rows are checked against the table.
struct CheckedSource {
  std::string chain;
  std::int64_t origin = 0;  // The first block that the pipeline read,
  std::int64_t next = 0;    // and the next that its foremost sink needs.
};

// For a table with `backfill: true`: the blocks for which each key counts. Each edit of a key gets
// the next serial number, and gives the key the blocks that it lacked. So a Region says exactly by
// which keys a block was judged. Safe to call from several threads.
class Backfill {
 public:
  // Edits are committed this many at a time, and checks wait meanwhile.
  static constexpr std::size_t kEditsAtOnce = 5000;

  Backfill(pg::TableSettings settings, Log log);

  bool is_filled() const { return !settings_.sources.empty(); }  // By the pipeline too.
  const pg::Layout& layout() const { return settings_.layout; }
  const pg::BackfillSettings& settings() const { return *settings_.backfill; }

  // As with a Store.
  Result<> check(std::stop_token stop) const;
  Result<> adopt(const std::string& pipeline, std::stop_token stop) const;
  // Takes over from any other running copy. `give` must then be told what the sinks have.
  Result<> open(const std::map<std::string, CheckedSource>& sources, bool clear,
                std::stop_token stop);

  // Before each `open` in a rebuild, which reads each source through this block. If the live
  // pipeline has the list, it is then read as it stands at `open`, and never edited.
  void serve_rebuild(std::map<std::string, std::int64_t> last_blocks) {
    rebuilt_through_ = std::move(last_blocks);
  }

  // These follow `open`. Serials under another id mean nothing here.
  std::int64_t id() const { return records_.id(); }
  std::int64_t newest() const { return records_.newest(); }

  // A sink has this, or may get it, so no edit may take it from a key any more.
  void give(const std::string& source, const Region& region);

  // Takes in what has been done to these keys, or to any.
  Result<> admit(Keys keys, std::stop_token stop);
  // For one thread. Returns how long to pause, so that sweeps leave the database time.
  Result<std::chrono::milliseconds> sweep(std::stop_token stop);
  // The keys that reach into `cause` fail, and lose what they have in `unread`. False if that
  // leaves some, since another sink has been given them.
  Result<bool> give_up(const std::string& source, const Region& cause, const Region& unread,
                       const std::string& error, std::stop_token stop);

  Result<Intervals> blocks_in(const std::string& source, const Region& region,
                              std::stop_token stop) const;
  Result<SomeKeys> keys_in(const std::string& source, const Region& region, std::size_t most,
                           std::stop_token stop) const;

  // What the columns of keys held when they were last seen in the table. `keys` may repeat.
  Result<> last_values(std::span<const std::string_view> keys, const TakeValues& take,
                       std::stop_token stop) const;

  // See StatusTable.
  Result<Interval> reopen(const RegionsBySource& owed, std::stop_token stop) const;
  Result<> report(const Intervals& serials, const Report& report, std::stop_token stop) const;
  Result<Backlog> backlog(std::stop_token stop) const;
  // These two need no `open`.
  Result<Backlog> backlog_of(Keys keys, std::stop_token stop) const;
  Result<> retry_failed(Keys keys, std::stop_token stop) const;

  // In place of `open`, and changing nothing: the ranges of keys on the source's chain. What no run
  // has taken in yet has the serial Interval::kEndless. `listed` are those that a user has added.
  Result<pg::RangesByKey> foresee(Keys keys, Keys listed, const CheckedSource& source,
                                  std::stop_token stop);

 private:
  friend class Coverage;

  // How edits were found. Only a sweep shows that a key differs from its row of status.
  enum class Cause : std::uint8_t { kCheck, kSweep };

  postgres::Connection connect() const;
  pg::RegionsByChain by_chain(const RegionsBySource& regions) const;
  Result<> apply(std::span<const pg::Edit> found, Cause cause, std::stop_token stop);
  // With `mutex_` held. `body` gets the last serial, and returns the new one.
  Result<> change(const std::function<Result<std::int64_t>(std::int64_t)>& body,
                  std::stop_token stop);
  // Within `change`. A key that has gone before its values are stored counts as absent.
  Result<std::vector<pg::Edit>> with_values_stored(std::span<const pg::Edit> edits,
                                                   std::stop_token stop);
  // Within `change`: what the sinks of this run, or of a rebuild, have been given.
  Result<pg::RegionsByChain> given_to_any(std::stop_token stop);
  Result<> open_for_rebuild(const std::string& defaults, std::stop_token stop);
  Interval wanted_by(const pg::Edit& edit, const std::string& chain) const;
  std::int64_t next_block_of(const std::string& chain) const;
  Result<> load_covered_keys(std::stop_token stop);

  pg::TableSettings settings_;
  Log log_;
  pg::Records records_{settings_};
  pg::KeySearch search_{settings_.layout};
  std::map<std::string, std::string> chain_of_;  // By source.
  std::map<std::string, CheckedSource> chains_;  // Over each chain's sources.

  std::map<std::string, std::int64_t> rebuilt_through_;  // By source. Empty outside a rebuild.
  bool is_following_ = false;

  pg::EditWatch watch_;
  std::atomic<bool> has_swept_ = false;
  // The status may be of another moment than the watch's, so its checksum proves nothing.
  std::atomic<bool> needs_comparing_ = false;

  // Shared while rows are judged and until they are given; held to change ranges.
  mutable std::shared_mutex mutex_;
  postgres::Connection writer_;
  std::atomic<bool> is_in_doubt_ = false;  // The last change may or may not have happened.
  std::optional<KeySet> covered_keys_;     // Of a cached table: all that may have a range.

  mutable std::mutex giving_;
  pg::RegionsByChain given_;
  // By `admit`, since the last sweep. Such a key may be gone again, and leave no other trace.
  std::vector<std::string> admitted_;
};

}  // namespace penstock::lookup
