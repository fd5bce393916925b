#include "sinks/postgres/rewind_other.h"

#include <utility>

#include <fmt/format.h>

#include "connector/checkpoint_json.h"
#include "sinks/postgres/undo/image.h"

namespace penstock::sinks::pg {

Result<bool> rewind_other(const Destination& to, const connector::StoredSink& other,
                          const connector::Cursor& from, const connector::Rewind& rewind,
                          std::stop_token stop) {
  Connection connection(to.target, to.log);
  const std::string positions = to.positions.table().quoted();
  const std::string& stream = rewind.stream;
  return connection.transaction(stop, [&]() -> Result<bool> {
    const Reply writers = TRY(connection.execute(
        fmt::format(
            "SELECT sink_id, writer, checkpoint, undo_floor FROM {} WHERE pipeline = $1 AND "
            "sink = $2 AND shard = '' AND target_oid = $3::oid AND conflict_rule = $4 "
            "ORDER BY writer FOR UPDATE",
            positions),
        {other.pipeline, other.sink, to.table.oid, to.table.rule.text()}, stop));
    std::vector<connector::Checkpoint> checkpoints;
    bool is_at_cursor = false;
    for (int row = 0; row < writers.size(); ++row) {
      const auto& own =
          checkpoints.emplace_back(TRY(connector::checkpoint_from_json(writers.text(row, 2))));
      auto floor = TRY(connector::checkpoint_from_json(writers.text(row, 3)));
      if (!own.contains(stream) || from.through < own.at(stream).through ||
          rewind.cursor.through < floor[stream].through) {
        return false;
      }
      is_at_cursor |= connector::same_place(own.at(stream), from);
    }
    if (!is_at_cursor || !to.table.can_undo || other.state.routing.key != to.table.key)
      return false;

    const WriterScope scope{.sink_id = writers.integer(0, 0)};
    TRY(connection.execute(std::string(kImageSettings), {}, stop));
    TRY(to.take_back(connection, scope, stream, rewind.cursor.through, stop));
    for (int row = 0; row < writers.size(); ++row) {
      connector::Cursor& cursor = checkpoints[row].at(stream);
      if (cursor.through <= rewind.cursor.through) continue;
      cursor.history = std::exchange(cursor, rewind.cursor).history;
      TRY(connection.execute(
          fmt::format("UPDATE {} SET checkpoint = $1 WHERE sink_id = $2 AND writer = $3",
                      positions),
          {connector::to_json(checkpoints[row]), scope.sink_id, writers.integer(row, 1)}, stop));
    }
    return true;
  });
}

}  // namespace penstock::sinks::pg
