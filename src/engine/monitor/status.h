#pragma once

// How a running pipeline stands at one moment.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/active_errors.h"
#include "connector/emit.h"
#include "connector/observed_source.h"
#include "lookup/backfill/backlog.h"

namespace penstock::engine {

enum class State : std::uint8_t {
  kStarting,
  kRunning,   // Every sink is open, and its writes succeed.
  kLagging,   // Likewise, but it is further behind than `max_lag`.
  kDegraded,  // Something keeps failing, and is being tried again.
  kCompleted,
  kStopped,
  kError,
};

using Seconds = std::chrono::duration<double>;

// What is due to a sink, by its `emit`, and is not committed.
struct Lag {
  std::int64_t units = 0;
  // How long the oldest has been due. Empty while there is no news of the source, when `units` too
  // may be more by now.
  std::optional<Seconds> time = Seconds();

  void add(const Lag& other);
  void widen_to(const Lag& other);
};

// In units, such as blocks.
struct SourceProgress {
  std::string unit_name;
  std::int64_t first = 0;            // Where the pipeline began.
  std::int64_t committed = -1;       // Every sink has all up to here.
  std::int64_t newest = -1;          // As far as the source has been seen to go.
  std::optional<std::int64_t> last;  // Where its range ends.
  bool waits_for_last = false;       // Otherwise a delayed sink ends with what is due to it.
  bool is_complete = false;
  std::optional<std::int64_t> finalized;
  std::optional<Seconds> head_age;
  Emit emit;  // Of the sink that stands at `committed`.
  Lag lag;    // The largest of its sinks'.

  // These are for the time left, and of the sink with that lag.
  double lag_closed_per_second = 0;
  std::int64_t costly_units = 0;
  Seconds time_per_costly_unit{0};
  Seconds standstill{0};

  double percent() const;  // Rounded down to a tenth.
  // Why it is short of its end with no lag: "new blocks", "finality" or "confirmations".
  std::optional<std::string> waiting_for() const;
  // Empty if it is not catching up, or has outlasted the estimate.
  std::optional<std::chrono::seconds> time_left() const;
};

// Of a table with `backfill: true`.
struct BackfillProgress {
  lookup::Backlog backlog;
  double work_done_per_second = 0;

  // Empty if no key waits, or none moves.
  std::optional<std::chrono::seconds> time_left() const;
};

struct NodeStatus {
  enum class Role : std::uint8_t { kSource, kTransform, kTable, kSink };

  std::string name;
  Role role = Role::kSource;
  std::vector<std::string> inputs;
  std::vector<std::string> checks;  // The dynamic tables that its SQL checks.
  std::int64_t rows = 0;            // Since the process began; for a sink, committed.
  double rows_per_second = 0;

  std::optional<SourceProgress> progress;
  std::optional<std::int64_t> keys;  // A table's; an estimate if it is large and uncached.
  std::optional<std::chrono::milliseconds> age;  // Of a table's cache.
  std::optional<BackfillProgress> backfill;
  std::optional<std::string> trouble;  // Why a source is not reading, or a sink not writing.
  // These are a sink's.
  std::int64_t commits = 0;
  Emit emit;
  std::optional<Lag> lag;
  std::optional<std::int64_t> dead_letters;
};

struct Status {
  std::string pipeline;
  bool job = false;
  State state = State::kStarting;
  std::chrono::system_clock::time_point started_at;
  std::optional<std::string> cause;  // Why it is not running.
  std::optional<ActiveError> last_error;
  bool has_last_error_passed = false;
  std::optional<std::chrono::milliseconds> max_lag;
  std::int64_t memory_bytes = 0;
  std::int64_t memory_budget_bytes = 0;
  std::vector<NodeStatus> nodes;  // Each after its inputs.
  std::vector<CallTally> calls;

  double rows_written_per_second() const;
};

// Such as "12s", "3m 05s" or "2h 10m".
std::string roughly(Seconds time);
std::string_view name_of(State state);
std::string_view name_of(NodeStatus::Role role);
std::string to_json(const Status& status);

}  // namespace penstock::engine
