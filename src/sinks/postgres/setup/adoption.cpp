#include "sinks/postgres/setup/adoption.h"

#include <array>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "connector/notes.h"

namespace penstock::sinks::pg {

Result<std::vector<std::int64_t>> follow_table(Connection& connection, const Destination& to,
                                               std::stop_token stop) {
  const Positions& positions = to.positions;
  const Storage& storage = to.storage;
  std::vector<std::int64_t> dropped;
  const auto note = [&](const Reply& ids) {
    for (int row = 0; row < ids.size(); ++row) dropped.push_back(ids.integer(row, 0));
  };
  constexpr std::string_view kRenamed =
      "pipeline = $1 AND sink = $2 AND target <> $3 AND target_oid = $4::oid";
  note(TRY(positions.execute(
      connection,
      fmt::format("DELETE FROM {{table}} WHERE pipeline = $1 AND sink = $2 AND target = $3 AND "
                  "EXISTS (SELECT FROM {{table}} WHERE {}) RETURNING sink_id",
                  kRenamed),
      {storage.oid}, stop)));
  TRY(positions.execute(connection,
                        fmt::format("UPDATE {{table}} SET target = $3 WHERE {}", kRenamed),
                        {storage.oid}, stop));
  if (storage.is_empty) {
    // For every sink of this table, since it may have rows again by the time they start.
    note(TRY(
        connection.execute(fmt::format(R"(
        UPDATE {} SET checkpoint = '{{}}', undo_floor = '{{}}', definitions = $4,
                      wrote_rows = false, target_oid = $2::oid
        WHERE CASE WHEN target_oid = $2::oid THEN $3::boolean ELSE target = $1 END
        RETURNING sink_id)",
                                       positions.table().quoted()),
                           {to.table.name.table, storage.oid, std::int64_t{storage.was_truncated},
                            definitions_json(connector::with_notes(
                                {}, {{std::string(connector::note::kEmptied), "true"}}))},
                           stop)));
  }
  TRY(connection.execute(
      fmt::format("UPDATE {} SET definitions = definitions || $2 "
                  "WHERE target_oid = $1::oid AND NOT definitions @> $2",
                  positions.table().quoted()),
      {storage.oid, definitions_json(connector::with_notes({}, {{kStorageNote, storage.note}}))},
      stop));
  return dropped;
}

Result<std::optional<std::int64_t>> take_position(Connection& connection, const Destination& to,
                                                  const connector::Adoption& adoption,
                                                  std::stop_token stop) {
  const Positions& positions = to.positions;
  // Waits for its commits. Another table's position comes too, for `take_over` to refuse.
  const Reply found = TRY(connection.execute(
      fmt::format(
          "SELECT sink_id FROM {} WHERE pipeline = $1 AND sink = $2 AND shard = '' AND "
          "(target = $3 OR target_oid = $4::oid) ORDER BY target_oid = $4::oid DESC FOR UPDATE",
          positions.table().quoted()),
      {adoption.pipeline, adoption.sink, to.table.name.table, to.storage.oid}, stop));
  if (found.size() == 0) return std::nullopt;
  const std::int64_t id = found.integer(0, 0);
  TRY(positions.execute(connection, "DELETE FROM {table} WHERE {mine} AND sink_id <> $4", {id},
                        stop));
  // The new epoch ends a copy that still runs under the old names.
  TRY(positions.execute(
      connection,
      "UPDATE {table} SET pipeline = $1, sink = $2, target = $3, epoch = epoch + 1, "
      "copy_id = $5, definitions = definitions || $6 WHERE sink_id = $4",
      {id, positions.copy_id(), definitions_json(connector::with_notes({}, adoption.notes))},
      stop));
  const auto renaming = [](std::string_view column) {
    return fmt::format(
        "{0} = CASE WHEN {0} ? $2 THEN {0} - $2 || jsonb_build_object($3::text, {0} -> $2) ELSE "
        "{0} END",
        column);
  };
  constexpr std::array kByStream{"checkpoint", "undo_floor", "origin", "definitions"};
  for (const auto& [before, now] : adoption.streams) {
    TRY(connection.execute(
        fmt::format("UPDATE {} SET {} WHERE sink_id = $1", positions.table().quoted(),
                    fmt::join(kByStream | std::views::transform(renaming), ", ")),
        {id, before, now}, stop));
  }
  return id;
}

}  // namespace penstock::sinks::pg
