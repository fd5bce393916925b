#pragma once

// Who reads which part of a source next. This has no I/O, clock or lock.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "connector/source.h"

namespace penstock::engine {

// Those ahead wait for a subscription that is this near to what is final for them.
inline constexpr std::int64_t kMostUnitsBehindToShare = 1000;
// Tables are filled ahead of the sinks only where this many units are final.
inline constexpr std::int64_t kFewestUnitsAhead = 64;

using SubscriptionId = std::size_t;  // An index into all of a source's subscriptions.

// One writer of a sink, or one table that the pipeline fills, in one source.
struct Subscription {
  Cursor cursor;                          // It has been given everything through here.
  std::optional<std::int64_t> last_unit;  // As in a job. Empty if it follows the source.
  // It never passes these: the tables that it checks, and the other writers of its sink.
  std::vector<SubscriptionId> follows;
  Emit emit;
  std::set<std::string> paced_by;  // The transforms that make its rows wait.
  bool is_table = false;
  bool is_pushed = false;  // A table whose keys narrow what the source is asked for.
  bool is_paused = false;  // It is stuck or has failed. Those that follow it pause too.
  bool has_ended = false;  // A reader had nothing more for it.
  // Its rows through here were dropped, since a table had gained a key that they did not cover.
  std::optional<Cursor> dropped_through;
};

// One reader's work.
struct Read {
  std::vector<SubscriptionId> members;  // These stand at `after`, and get its rows.
  std::vector<SubscriptionId> waiting;  // These stay where they are, on the same fork.
  Cursor after;
  std::optional<std::int64_t> last_unit;  // Empty if it follows the source.
  std::optional<Cursor> meets;            // It ends here, where some of `waiting` stand.
  std::optional<Cursor> dropped_through;  // Of its members.
  bool runs_ahead = false;                // It fills tables for a while, before the sinks read.
  bool is_running = false;
  Emit emit;
  bool ends_when_caught_up = false;  // With what `emit` allows now.

  std::vector<SubscriptionId> all() const;  // Members, then those that wait.
};

enum class Goal : std::uint8_t {
  kReadOn,
  kLevelWriters,  // Only bring the writers to one cursor, so that their number can change.
};

struct SourceState {
  ScanFilter range;
  std::int64_t final_unit = -1;  // Matters only if a table is pushed.
  Goal goal = Goal::kReadOn;
  bool ends_now = false;  // It is a job's, and its last unit is only the newest at the start.
};

// The reads that should be running, hindmost first. `previous` has those that are running or have
// just ended; one of them that is not among the results is to be stopped.
//
// 1. A subscription is in one read at most, and a paused one in none.
// 2. A read serves its hindmost subscriptions, and ends where the next ones wait. So none is sent a
//    row twice, and from there on they share a reader.
// 3. Subscriptions that are far apart are read side by side. Each such read stays within what is
//    final for all those ahead, so only the foremost meets a fork.
// 4. Nothing passes a subscription that it follows.
// 5. A pushed table runs ahead over final units. The sinks' rows are then asked for once, with the
//    keys that they need, where the table would have outgrown nearly every batch.
// 6. Rows that were dropped are read again on their own, so that new keys cannot starve them.
// 7. A running read is kept for as long as it breaks none of these rules.
// 8. Those with another `emit` or pace never share a read or wait for each other, except while
//    writers are levelled. One that checks tables of another kind reads up to where those stand.
std::vector<Read> schedule(std::span<const Subscription> all, std::span<const Read> previous,
                           const SourceState& source);

}  // namespace penstock::engine
