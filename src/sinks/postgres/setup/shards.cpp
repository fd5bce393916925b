#include "sinks/postgres/setup/shards.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "connector/checkpoint_json.h"
#include "connector/notes.h"
#include "connector/slice.h"
#include "sinks/postgres/undo/undo.h"

namespace penstock::sinks::pg {
namespace {

using postgres::Connection;
using postgres::Reply;

constexpr std::string_view kOthers =
    "pipeline = $1 AND sink = $2 AND shard <> $3 AND (target = $4 OR target_oid = $5::oid)";

Result<Reply> query_others(Connection& connection, const Destination& to, std::string_view sql,
                           std::stop_token stop) {
  const Positions& own = to.positions;
  return connection.execute(
      fmt::format(fmt::runtime(sql), own.table().quoted(), kOthers),
      {own.pipeline(), own.sink(), own.shard(), to.table.name.table, to.storage.oid}, stop);
}

// Those of a table that was dropped do not count.
Result<std::vector<connector::ShardPosition>> read_overlapping(Connection& connection,
                                                               const Destination& to,
                                                               std::stop_token stop) {
  const Reply rows = TRY(query_others(connection, to, R"(
      SELECT shard, target_oid::oid, checkpoint, origin, undo_floor, conflict_rule, routing_key,
             writer_count, count(*) OVER (PARTITION BY shard)
      FROM {} WHERE {} AND checkpoint <> '{{}}' ORDER BY shard, writer)",
                                      stop));
  const std::string key = fmt::to_string(fmt::join(to.table.key, ","));
  std::vector<connector::ShardPosition> overlapping;
  for (int row = 0; row < rows.size(); ++row) {
    const std::string_view name = rows.text(row, 0);
    if (!TRY(connector::shards_overlap(to.positions.shard(), name))) continue;
    if (rows.integer(row, 1) != to.storage.oid) {
      if (to.storage.is_empty) continue;
      return to.positions.table_was_replaced();
    }
    TRY(to.positions.check_complete(rows.integer(row, 8), rows.integer(row, 7)));
    if (overlapping.empty() || overlapping.back().shard != name) {
      overlapping.push_back({.shard = std::string(name)});
      overlapping.back().state.origin = TRY(connector::checkpoint_from_json(rows.text(row, 3)));
    }
    connector::ShardPosition& other = overlapping.back();
    other.state.writers.push_back(TRY(connector::checkpoint_from_json(rows.text(row, 2))));
    // A journal cannot be replayed under another key or rule.
    const bool can_replay = rows.text(row, 5) == to.table.rule.text() && rows.text(row, 6) == key;
    const auto floor = TRY(connector::checkpoint_from_json(rows.text(row, can_replay ? 4 : 2)));
    for (const auto& [stream, cursor] : floor) raise_floor(other.floor, stream, cursor.through);
  }
  if (overlapping.empty()) return overlapping;

  const Reply definitions = TRY(query_others(
      connection, to,
      "SELECT shard, key, value FROM {}, jsonb_each_text(definitions) WHERE {} AND writer = 0",
      stop));
  for (int row = 0; row < definitions.size(); ++row) {
    const auto other =
        std::ranges::find(overlapping, definitions.text(row, 0), &connector::ShardPosition::shard);
    if (other == overlapping.end()) continue;
    other->state.definitions.emplace(definitions.text(row, 1), definitions.text(row, 2));
  }
  for (connector::ShardPosition& other : overlapping)
    connector::take_notes(other.state.definitions);
  return overlapping;
}

}  // namespace

Result<connector::OverlappingShards> find_overlapping(const Destination& to, std::stop_token stop) {
  connector::OverlappingShards overlapping{.way_to_start_over =
                                               "drop the table " + to.table.name.quoted()};
  Connection connection(to.target);
  if (to.storage.oid != 0 && !to.storage.was_truncated &&
      TRY(postgres::describe(connection, to.positions.table(), stop))) {
    overlapping.positions = TRY(read_overlapping(connection, to, stop));
  }
  return overlapping;
}

Result<> check_for_renames(Connection& connection, const Destination& to,
                           const connector::Definitions& upstream, std::stop_token stop) {
  const Positions& own = to.positions;
  const Reply rows = TRY(connection.execute(
      fmt::format("SELECT DISTINCT sink, shard, jsonb_object_keys(checkpoint) FROM {} "
                  "WHERE pipeline = $1 AND target_oid = $2::oid AND shard <> ''",
                  own.table().quoted()),
      {own.pipeline(), to.table.oid}, stop));
  std::optional<std::string> gone;
  bool knows_a_source = false;
  for (int row = 0; row < rows.size(); ++row) {
    const bool is_slice = TRY(connector::Slice::from_name(rows.text(row, 1))).has_value();
    const std::string source(rows.text(row, 2));
    if (is_slice && own.shard().empty() && rows.text(row, 0) != own.sink()) {
      return fail(
          fmt::format(
              "the shards of a job wrote {} as sink '{}', and nothing has taken over from them",
              to.table.name.quoted(), rows.text(row, 0)),
          "run the pipeline once with only a sink of that name for this table");
    }
    if (is_slice || rows.text(row, 0) != own.sink()) continue;
    knows_a_source |= upstream.contains(source);
    if (!upstream.contains(source)) gone = source;
  }
  if (!gone || knows_a_source || !to.table.key.empty()) return {};
  return fail(
      fmt::format("it has positions in source '{}', which no longer feeds it, and it has no key to "
                  "stop rows from being doubled",
                  *gone),
      "positions are stored by source name; if you renamed the source, name it back; if it is "
      "another source, keep both for one run");
}

Result<OtherShards> OtherShards::lock(Connection& connection, const Destination& to,
                                      std::stop_token stop) {
  OtherShards others(connection, to, stop);
  const Reply rows =
      TRY(query_others(connection, to, "SELECT DISTINCT shard, sink_id FROM {} WHERE {}", stop));
  for (int row = 0; row < rows.size(); ++row) {
    if (TRY(connector::shards_overlap(to.positions.shard(), rows.text(row, 0)))) {
      others.overlapping_ids_.push_back(rows.integer(row, 1));
    } else {
      others.has_siblings_ = !to.positions.shard().empty();
    }
  }
  if (others.overlapping_ids_.empty()) return others;
  TRY(connection.execute(
      fmt::format("SELECT FROM {} WHERE sink_id IN ({}) FOR UPDATE", to.positions.table().quoted(),
                  fmt::join(others.overlapping_ids_, ", ")),
      {}, stop));
  return others;
}

Result<> OtherShards::expect(const std::vector<connector::ShardPosition>& expected) const {
  if (overlapping_ids_.empty() && expected.empty()) return {};
  if (TRY(read_overlapping(connection_, to_, stop_)) == expected) return {};
  return std::unexpected(Error{.message = "another run of the pipeline has just moved its position",
                               .retry = Retry::kResume});
}

Result<> OtherShards::undo_after(const connector::Checkpoint& kept, const Log& log) const {
  for (const std::int64_t id : overlapping_ids_) {
    const WriterScope scope{.sink_id = id};
    for (const auto& [stream, cursor] : kept) {
      if (to_.table.can_undo) {
        TRY(undo(connection_, to_.table, scope, stream, cursor.through, log, stop_));
      }
      TRY(to_.dead_letters.remove(connection_, scope.after(stream, cursor.through), stop_));
    }
  }
  return {};
}

Result<std::vector<std::int64_t>> OtherShards::retire() const {
  if (overlapping_ids_.empty()) return overlapping_ids_;
  TRY(connection_.execute(
      fmt::format("DELETE FROM {} WHERE sink_id IN ({})", to_.positions.table().quoted(),
                  fmt::join(overlapping_ids_, ", ")),
      {}, stop_));
  return overlapping_ids_;
}

}  // namespace penstock::sinks::pg
