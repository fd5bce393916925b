#pragma once

// How a running pipeline stands at one moment.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/active_errors.h"
#include "lookup/backfill/backlog.h"

namespace penstock::engine {

enum class State : std::uint8_t {
  kStarting,
  kRunning,   // Every sink is open, and its writes succeed.
  kDegraded,  // Something keeps failing, and is being tried again.
  kCompleted,
};

// In units, such as blocks.
struct SourceProgress {
  std::string unit_name;
  std::int64_t first = 0;            // Where the pipeline began.
  std::int64_t committed = -1;       // Every sink has all up to here.
  std::int64_t newest = -1;          // As far as the source has been seen to go.
  std::optional<std::int64_t> last;  // Where its range ends.
  double lag_closed_per_second = 0;

  std::int64_t target() const;
  std::int64_t lag() const;
  double percent() const;  // Rounded down to a tenth.
  // Empty if it is not catching up.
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
  std::int64_t commits = 0;            // A sink's.
  std::optional<std::string> trouble;  // Why a sink is not writing.
};

struct Status {
  std::string pipeline;
  bool job = false;
  State state = State::kStarting;
  std::chrono::system_clock::time_point started_at;
  std::optional<std::string> cause;  // Why it is degraded, or has not started yet.
  std::optional<ActiveError> last_error;
  std::int64_t memory_bytes = 0;
  std::int64_t memory_budget_bytes = 0;
  std::vector<NodeStatus> nodes;  // Each after its inputs.

  double rows_written_per_second() const;
};

std::string_view name_of(State state);
std::string_view name_of(NodeStatus::Role role);
std::string to_json(const Status& status);

}  // namespace penstock::engine
