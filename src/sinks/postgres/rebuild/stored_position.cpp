#include "sinks/postgres/rebuild/stored_position.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/text/json_object.h"
#include "base/text/text.h"
#include "connector/digest.h"
#include "connector/notes.h"
#include "sinks/postgres/rebuild/shadow_table.h"
#include "sinks/postgres/undo/journal.h"

namespace penstock::sinks::pg {
namespace {

// The tables in which an aggregate with this rule keeps its totals. A `postgres` sink has none.
std::vector<std::string> tables_of_rule(const std::string& schema, std::string_view rule) {
  const auto words = split(rule, ' ');
  if (words.size() < 3 || words[0] != "aggregate") return {};
  const auto own = [&](std::string_view kind) {
    return TableName{schema, fmt::format("{}{}_{}", postgres::kOwnTablePrefix, kind, words[2])}
        .quoted();
  };
  return {own("totals"), own("partials")};
}

// Removes all that Penstock keeps beside the table of `to`.
Result<> forget_table(Connection& connection, const Destination& to, std::stop_token stop) {
  const TableName& name = to.table.name;
  const Reply gone = TRY(connection.execute(
      fmt::format("DELETE FROM {} WHERE target = $1 RETURNING sink_id, conflict_rule",
                  to.positions.table().quoted()),
      {name.table}, stop));
  for (int row = 0; row < gone.size(); ++row) {
    const std::string its = of_sinks({gone.integer(row, 0)});
    TRY(connection.execute(
        fmt::format("DELETE FROM {} WHERE {}", Journal::table_in(name.schema).quoted(), its), {},
        stop));
    TRY(to.dead_letters.remove(connection, its, stop));
    for (const std::string& own : tables_of_rule(name.schema, gone.text(row, 1)))
      TRY(connection.execute("DROP TABLE IF EXISTS " + own, {}, stop));
  }
  return {};
}

// What an older definition is known by. A position from before there were notes has no lineage.
std::string identity_of(const SinkState& state) {
  return connector::find_note(state.notes, connector::note::kLineage)
      .value_or(connector::digest(definitions_json(state.definitions)));
}

// Without the suffix of an aggregate's own tables, or what it keeps in them.
std::string_view essence_of(std::string_view rule) {
  const auto words = split(rule, ' ');
  constexpr std::size_t kDefinitionAt = 5;
  if (words.size() <= kDefinitionAt || words[0] != "aggregate") return rule;
  return {words[kDefinitionAt].begin(), rule.end()};
}

}  // namespace

RebuiltSink shadow_sink(RebuiltSink sink) {
  Destination& to = sink.to;
  const TableName name = shadow_of(sink.request.table.name);
  const std::string pipeline = connector::shadow_pipeline(to.positions.pipeline());
  const std::string sink_name = to.positions.sink();
  sink.request.table.name = to.table.name = name;
  sink.request.is_shadow = true;
  to.positions = Positions(pipeline, to.positions.copy_id(), sink_name, name);
  to.dead_letters = DeadLetters(pipeline, sink_name, name);
  return sink;
}

Result<std::optional<StoredPosition>> find_position(Connection& connection, const Destination& to,
                                                    bool locks, std::stop_token stop) {
  const Reply rows = TRY(to.positions.execute(
      connection,
      fmt::format("SELECT checkpoint, origin, definitions, routing_key, sink_id, copy_id, "
                  "conflict_rule FROM {{table}} WHERE {{mine}} AND target_oid = to_regclass($4) "
                  "ORDER BY writer {}",
                  locks ? "FOR UPDATE" : ""),
      {to.table.name.quoted()}, stop));
  if (rows.size() == 0) return std::nullopt;
  SinkState state = TRY(state_in(rows, 0, rows.size()));
  return StoredPosition{std::move(state), rows.integer(0, 4), rows.integer(0, 5),
                        std::string(rows.text(0, 6))};
}

Result<StoredPosition> live_position(Connection& connection, const Destination& to, bool locks,
                                     std::stop_token stop) {
  const std::string name = to.table.name.quoted();
  TRY(to.positions.check_version(connection, stop));
  const Reply others = TRY(to.positions.execute(
      connection,
      "SELECT pipeline, sink, shard, sink_id FROM {table} WHERE target_oid = to_regclass($4) AND "
      "NOT ({mine})",
      {name}, stop));
  auto position = TRY(find_position(connection, to, locks, stop));
  // A lock that had to wait finds no row if a start has replaced them meanwhile.
  if (!position && locks) position = TRY(find_position(connection, to, locks, stop));
  if (others.size() > 0 && !others.text(0, 2).empty()) {
    return fail(fmt::format("{} was written by shards, so it cannot be rebuilt yet", name),
                "run the old file once without --shard, which takes over from them");
  }
  if (others.size() > 0) {
    return fail(
        fmt::format("a rebuild of {} would lose the rows of sink '{}' of pipeline '{}'", name,
                    others.text(0, 1), others.text(0, 0)),
        position
            ? fmt::format("if that sink has ended and its rows may go, run DELETE FROM {} "
                          "WHERE sink_id = {};",
                          to.positions.table().quoted(), others.integer(0, 3))
            : "if that is this sink under its old names, rename and rebuild in separate steps");
  }
  if (position) return *std::move(position);
  return fail(fmt::format("{} is no longer the table that the sink wrote", name),
              "start the pipeline, and then rebuild it");
}

Result<RebuildRecord> move_position(Connection& connection, const RebuiltSink& sink,
                                    std::stop_token stop) {
  const Destination& to = sink.to;
  const Destination shadow = shadow_sink(sink).to;
  const StoredPosition before = TRY(live_position(connection, to, /*locks=*/true, stop));
  const StoredPosition now = *TRY(find_position(connection, shadow, /*locks=*/true, stop));

  RebuildRecord record =
      TRY(read_record(connection, to.table.name, stop)).value_or(RebuildRecord());
  const Request& request = sink.request;
  const std::vector<std::string>& own = request.identities;
  const std::string extent_before =
      connector::find_note(before.state.notes, connector::note::kExtent).value_or("");
  const bool has_same_lineage = std::ranges::contains(own, identity_of(before.state));
  if (has_same_lineage) record.retired.push_back(identity_under(request, extent_before));
  std::erase(record.retired, identity_under(request, request.extent));
  std::erase_if(record.retired, [&](const auto& one) { return std::ranges::contains(own, one); });
  if (!has_same_lineage || before.state.routing.key != now.state.routing.key ||
      essence_of(before.rule) != essence_of(now.rule)) {
    record.retired.push_back(identity_of(before.state));
  }
  record.definition = definition_of(request);
  record.copy_id = now.copy_id;

  // The higher epoch ends the run that wrote the old table.
  TRY(shadow.positions.execute(
      connection, "UPDATE {table} SET epoch = (SELECT max(epoch) + 1 FROM {table}) WHERE {mine}",
      {}, stop));
  TRY(forget_table(connection, to, stop));
  TRY(shadow.positions.execute(connection,
                               "UPDATE {table} SET pipeline = $4, target = $5 WHERE {mine}",
                               {to.positions.pipeline(), to.table.name.table}, stop));
  for (const std::string& table : tables_of_rule(to.table.name.schema, now.rule)) {
    TRY(connection.execute(fmt::format("COMMENT ON TABLE {} IS {}", table,
                                       quote_literal("Belongs to " + to.table.name.quoted())),
                           {}, stop));
  }
  if (!TRY(to.dead_letters.is_usable(connection, stop))) return record;
  TRY(to.dead_letters.amend(
      connection, of_sinks({now.sink_id}),
      JsonObject().add("pipeline", to.positions.pipeline()).add("target", to.table.name.table),
      stop));
  return record;
}

Result<> discard_shadow(Connection& connection, const RebuiltSink& sink, std::stop_token stop) {
  const Destination to = shadow_sink(sink).to;
  if (TRY(postgres::exists(connection, to.positions.table(), stop)))
    TRY(forget_table(connection, to, stop));
  TRY(connection.execute("DROP TABLE IF EXISTS " + to.table.name.quoted(), {}, stop));
  return {};
}

}  // namespace penstock::sinks::pg
