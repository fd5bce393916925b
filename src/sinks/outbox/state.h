#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/database.h"
#include "connector/sink.h"
#include "sinks/outbox/outbox.h"

namespace penstock::sinks::outbox {

inline constexpr std::int64_t kAnyRow = INT64_MAX;

struct WriterState {
  Checkpoint confirmed;
  // Where it stands once the outbox has been sent.
  std::optional<Checkpoint> staged;
  // Rows of the outbox with a higher number have surely not arrived.
  std::int64_t tried_through = kAnyRow;
  bool is_refused = false;  // The destination would not take the outbox's first chunk.

  const Checkpoint& furthest() const { return staged ? *staged : confirmed; }
};

// All of a state store but its rows.
struct OutboxState {
  static constexpr std::int64_t kVersion = 2;  // Version 1 had no dead letters.

  std::string sink;
  std::string target;
  std::string destination;  // Empty until a run has noted it.
  std::int64_t epoch = 0;   // Raised by each start.
  std::int64_t next_number = 1;
  std::chrono::sys_seconds clock;  // The newest time that a chunk has had.
  std::string incarnation;
  ChunkLimits limits;  // By which the outbox was last cut.
  Checkpoint origin;
  std::vector<std::string> routing_key;
  Definitions definitions;
  Notes notes;
  std::vector<WriterState> writers{1};

  SinkState as_state() const;
};

// Empty in a new file.
Result<std::optional<OutboxState>> read_state(Database& database);
Result<> create_state_tables(Database& database);
Result<> write_state(Database& database, const OutboxState& saved);

}  // namespace penstock::sinks::outbox
