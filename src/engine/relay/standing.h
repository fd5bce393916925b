#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/sqlite.h"
#include "engine/relay/outbox.h"
#include "engine/sink.h"

namespace penstock::engine::relay {

inline constexpr std::int64_t kAnyRow = INT64_MAX;

struct WriterStanding {
  Checkpoint confirmed;
  // Where it stands once the outbox has been sent.
  std::optional<Checkpoint> staged;
  // Rows of the outbox with a higher number have surely not arrived.
  std::int64_t tried_through = kAnyRow;
  bool is_refused = false;  // The destination would not take the outbox's first parcel.

  const Checkpoint& furthest() const { return staged ? *staged : confirmed; }
};

// All of a logbook but its rows.
struct Standing {
  static constexpr std::int64_t kVersion = 1;

  std::string sink;
  std::string target;
  std::string destination;  // Empty until a run has noted it.
  std::int64_t epoch = 0;   // Raised by each start.
  std::int64_t next_number = 1;
  std::chrono::sys_seconds clock;  // The newest time that a parcel has had.
  std::string incarnation;
  ParcelLimits limits;  // By which the outbox was last cut.
  Checkpoint origin;
  std::vector<std::string> routing_key;
  Definitions definitions;
  Notes notes;
  std::vector<WriterStanding> writers{1};

  SinkState as_state() const;
};

// Empty in a new file.
Result<std::optional<Standing>> read_standing(Sqlite& database);
Result<> create_standing(Sqlite& database);
Result<> write_standing(Sqlite& database, const Standing& standing);

}  // namespace penstock::engine::relay
