#include "sinks/postgres/setup/shards.h"

#include <utility>

#include <fmt/format.h>

#include "connector/checkpoint_json.h"
#include "connector/slice.h"

namespace penstock::sinks::pg {
namespace {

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
      SELECT checkpoint, origin, definitions, routing_key, shard, target_oid::oid, undo_floor,
             conflict_rule, writer_count, count(*) OVER (PARTITION BY shard)
      FROM {} WHERE {} AND checkpoint <> '{{}}' ORDER BY shard, writer)",
                                      stop));
  std::vector<connector::ShardPosition> overlapping;
  for (int first = 0, writers = 0; first < rows.size(); first += writers) {
    writers = static_cast<int>(rows.integer(first, 9));
    const std::string name(rows.text(first, 4));
    if (!TRY(connector::shards_overlap(to.positions.shard(), name))) continue;
    if (rows.integer(first, 5) != to.storage.oid) {
      if (to.storage.is_empty) continue;
      return to.positions.table_was_replaced();
    }
    TRY(to.positions.check_complete(writers, rows.integer(first, 8)));
    connector::ShardPosition other{name, TRY(state_in(rows, first, writers))};
    // A journal cannot be replayed under another key or rule.
    const bool can_replay = rows.text(first, 7) == to.table.rule.text() &&
                            rows.text(first, 3) == stored_key(to.table.key);
    for (int row = first; row < first + writers; ++row) {
      const auto floor = TRY(connector::checkpoint_from_json(rows.text(row, can_replay ? 6 : 0)));
      for (const auto& [stream, cursor] : floor) raise_floor(other.floor, stream, cursor.through);
    }
    other.state.routing = {};
    other.state.notes.clear();
    overlapping.push_back(std::move(other));
  }
  return overlapping;
}

}  // namespace

Result<connector::OverlappingShards> find_overlapping(const Destination& to, std::stop_token stop) {
  connector::OverlappingShards overlapping{.way_to_start_over =
                                               "drop the table " + to.table.name.quoted()};
  Connection connection(to.target);
  if (to.storage.oid != 0 && !to.storage.was_truncated &&
      TRY(postgres::exists(connection, to.positions.table(), stop))) {
    overlapping.positions = TRY(read_overlapping(connection, to, stop));
  }
  return overlapping;
}

Result<> check_sink_was_not_renamed(Connection& connection, const Destination& to,
                                    std::stop_token stop) {
  const Positions& own = to.positions;
  if (!own.shard().empty()) return {};
  const Reply rows = TRY(connection.execute(
      fmt::format("SELECT DISTINCT sink, shard FROM {} WHERE pipeline = $1 AND sink <> $2 AND "
                  "target_oid = $3::oid AND shard <> '' AND checkpoint <> '{{}}'",
                  own.table().quoted()),
      {own.pipeline(), own.sink(), to.table.oid}, stop));
  for (int row = 0; row < rows.size(); ++row) {
    if (!TRY(connector::Slice::from_name(rows.text(row, 1)))) continue;
    return fail(
        fmt::format(
            "the shards of a job wrote {} as sink '{}', and nothing has taken over from them",
            to.table.name.quoted(), rows.text(row, 0)),
        "run the pipeline once with only a sink of that name for this table");
  }
  return {};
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
      fmt::format("SELECT FROM {} WHERE {} FOR UPDATE", to.positions.table().quoted(),
                  of_sinks(others.overlapping_ids_)),
      {}, stop));
  return others;
}

Result<> OtherShards::expect(const std::vector<connector::ShardPosition>& expected) const {
  if (overlapping_ids_.empty() && expected.empty()) return {};
  if (TRY(read_overlapping(connection_, to_, stop_)) == expected) return {};
  return resume_because("another run of the pipeline has just moved its position");
}

Result<> OtherShards::undo_after(const connector::Checkpoint& kept) const {
  for (const std::int64_t id : overlapping_ids_) {
    for (const auto& [stream, cursor] : kept)
      TRY(to_.take_back(connection_, {.sink_id = id}, stream, cursor.through, stop_));
  }
  return {};
}

Result<std::vector<std::int64_t>> OtherShards::retire() const {
  if (overlapping_ids_.empty()) return overlapping_ids_;
  TRY(connection_.execute(fmt::format("DELETE FROM {} WHERE {}", to_.positions.table().quoted(),
                                      of_sinks(overlapping_ids_)),
                          {}, stop_));
  return overlapping_ids_;
}

}  // namespace penstock::sinks::pg
