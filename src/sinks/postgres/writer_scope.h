#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "connector/message.h"
#include "sinks/postgres/client.h"

namespace penstock::sinks::pg {

// A condition on positions, journal entries or dead letters.
inline std::string of_sinks(const std::vector<std::int64_t>& ids) {
  return fmt::format("sink_id IN ({})", fmt::join(ids, ", "));
}

// A condition on journal entries: they are at or before the floor, which is not empty.
inline std::string final_by(const connector::Checkpoint& floor) {
  std::vector<std::string> streams;
  for (const auto& [stream, cursor] : floor) {
    streams.push_back(fmt::format("source = {} AND (unit, unit_index) <= ({}, {})",
                                  quote_literal(stream), cursor.through.unit,
                                  cursor.through.index));
  }
  return fmt::format("({})", fmt::join(streams, " OR "));
}

// One writer's part of the journal and of the dead letters. Entries hold a route, not a writer, so
// they find their new writer when `parallelism` changes.
struct WriterScope {
  std::int64_t sink_id = 0;
  std::size_t writers = 1;
  std::size_t writer = 0;

  // Conditions for WHERE.
  std::string all() const {
    return fmt::format("sink_id = {} AND route % {} = {}", sink_id, writers, writer);
  }
  std::string after(std::string_view stream, Position position) const {
    return fmt::format("{} AND source = {} AND (unit, unit_index) > ({}, {})", all(),
                       quote_literal(stream), position.unit, position.index);
  }
  std::string through(const connector::Checkpoint& floor) const {
    return fmt::format("{} AND {}", all(), final_by(floor));
  }
  // The sum keeps the planner on the index of routes: statistics of the journal are always stale.
  std::string with_route(std::string_view route) const {
    return fmt::format("sink_id + 0 = {} AND route = {}", sink_id, route);
  }
};

}  // namespace penstock::sinks::pg
