#pragma once

// The positions of a live table and of its shadow, and what is kept with them.

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

#include "sinks/postgres/rebuild/rebuild.h"
#include "sinks/postgres/rebuild/record.h"

namespace penstock::sinks::pg {

// One sink's rows in `_penstock_positions`.
struct StoredPosition {
  connector::SinkState state;
  std::int64_t sink_id = 0;
  std::int64_t copy_id = 0;
  std::string rule;
};

RebuiltSink shadow_sink(RebuiltSink sink);

Result<std::optional<StoredPosition>> find_position(Connection& connection, const Destination& to,
                                                    bool locks, std::stop_token stop);
// That of the table's only sink.
Result<StoredPosition> live_position(Connection& connection, const Destination& to, bool locks,
                                     std::stop_token stop);

// Gives the shadow table's position the live names. Returns the record that the table is to have.
Result<RebuildRecord> move_position(Connection& connection, const RebuiltSink& sink,
                                    std::stop_token stop);
// Drops the shadow table, with its position.
Result<> discard_shadow(Connection& connection, const RebuiltSink& sink, std::stop_token stop);

}  // namespace penstock::sinks::pg
