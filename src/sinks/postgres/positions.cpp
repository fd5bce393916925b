#include "sinks/postgres/positions.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include "base/text/json.h"
#include "base/text/text.h"
#include "connector/checkpoint_json.h"
#include "connector/notes.h"
#include "connector/streams.h"
#include "postgres/errors.h"

namespace penstock::sinks::pg {
namespace {

// Of the positions, and of the journal entries and dead letters that belong to them.
constexpr std::int64_t kFormatVersion = 1;

constexpr std::string_view kDefinition = R"(
    pipeline text NOT NULL,
    sink text NOT NULL,
    target text NOT NULL,
    shard text NOT NULL DEFAULT '',
    writer integer NOT NULL,
    format_version integer NOT NULL,
    sink_id bigint NOT NULL,
    target_oid regclass NOT NULL,
    epoch bigint NOT NULL,
    copy_id bigint NOT NULL,
    sequence bigint NOT NULL,
    writer_count integer NOT NULL,
    routing_version integer NOT NULL,
    routing_key text NOT NULL,
    conflict_rule text NOT NULL,
    definitions jsonb NOT NULL,
    origin jsonb NOT NULL,
    checkpoint jsonb NOT NULL,
    undo_floor jsonb NOT NULL,
    wrote_rows boolean NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (pipeline, sink, target, shard, writer))";

// Reads the columns `checkpoint, undo_floor, sequence, wrote_rows`.
Result<WriterState> writer_state_in(const Reply& rows, int row) {
  WriterState progress{.sequence = rows.integer(row, 2), .wrote_rows = rows.boolean(row, 3)};
  progress.checkpoint = TRY(connector::checkpoint_from_json(rows.text(row, 0)));
  progress.floor = TRY(connector::checkpoint_from_json(rows.text(row, 1)));
  return progress;
}

std::vector<std::string> key_in(std::string_view stored) {
  if (stored.empty()) return {};
  return {std::from_range, split(stored, ',') | std::views::transform([](auto column) {
                             return std::string(column);
                           })};
}

// Gives a new writer the past of an old one whose rows it may get. False unless they stand level.
bool inherit(WriterState& heir, const WriterState& old, const connector::Definitions& definitions) {
  heir.sequence = std::max(heir.sequence, old.sequence);
  heir.wrote_rows |= old.wrote_rows;
  for (const auto& [stream, cursor] : old.floor) raise_floor(heir.floor, stream, cursor.through);
  for (const auto& [stream, cursor] : old.checkpoint) {
    const auto next = heir.checkpoint.find(stream);
    if (next == heir.checkpoint.end() || next->second.through != cursor.through) return false;
    if (!definitions.empty() && !definitions.contains(connector::source_of(stream))) {
      // A source that is no longer read will never become final, and would hold up the journal.
      raise_floor(heir.floor, stream, cursor.through);
    } else if (next->second.anchor != cursor.anchor) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::string stored_key(const std::vector<std::string>& key) {
  return fmt::to_string(fmt::join(key, ","));
}

std::string definitions_json(const connector::Definitions& definitions) {
  std::string json = "{";
  for (const auto& [name, digest] : definitions) {
    if (json.size() > 1) json += ',';
    append_json_string(json, name);
    append_json_string(json += ':', digest);
  }
  return json += '}';
}

Result<connector::SinkState> state_in(const Reply& rows, int first, int count) {
  connector::SinkState state{
      .origin = TRY(connector::checkpoint_from_json(rows.text(first, 1))),
      .routing = {static_cast<std::size_t>(count), key_in(rows.text(first, 3))}};
  for (int row = first; row < first + count; ++row) {
    state.writers.push_back(TRY(connector::checkpoint_from_json(rows.text(row, 0))));
  }
  simdjson::dom::parser parser;
  simdjson::dom::object definitions;
  if (parser.parse(simdjson::padded_string(rows.text(first, 2))).get(definitions) ==
      simdjson::SUCCESS) {
    for (const auto [name, value] : definitions) {
      if (value.is_string()) state.definitions.emplace(name, value.get_string().value_unsafe());
    }
  }
  state.notes = connector::take_notes(state.definitions);
  state.notes.erase(kStorageNote);
  return state;
}

std::unexpected<Error> resume_because(std::string message) {
  return std::unexpected(Error{.message = std::move(message), .retry = Retry::kResume});
}

void raise_floor(connector::Checkpoint& floor, const std::string& stream, Position position) {
  connector::Cursor& cursor = floor[stream];
  cursor.through = cursor.final_through = std::max(cursor.through, position);
}

std::unexpected<Error> went_back_in_time() {
  return resume_because(
      "the stored position is not the one last committed: the database has failed over or been "
      "restored");
}

Positions::Positions(std::string pipeline, std::int64_t copy_id, std::string sink, TableName target)
    : pipeline_(std::move(pipeline)),
      copy_id_(copy_id),
      sink_(std::move(sink)),
      target_(std::move(target)),
      table_{target_.schema, fmt::format("{}positions", postgres::kOwnTablePrefix)} {}

Positions Positions::for_shard(std::string shard) const {
  Positions other(pipeline_, copy_id_, sink_, target_);
  other.shard_ = std::move(shard);
  return other;
}

Result<> Positions::check_version(Connection& connection, std::stop_token stop) const {
  const Reply newer =
      TRY(execute(connection,
                  "SELECT FROM {table} WHERE ((pipeline = $1 AND sink = $2) OR target = $3) AND "
                  "(format_version > $4 OR routing_version > $5)",
                  {kFormatVersion, connector::Routing::kVersion}, stop));
  if (newer.size() == 0) return {};
  return fail(fmt::format("its position in {} was stored by a newer Penstock", table_.quoted()),
              "upgrade Penstock");
}

Result<> Positions::prepare(Connection& connection, Storage storage, std::stop_token stop) {
  storage_ = std::move(storage);
  TRY(postgres::ensure_table(connection, table_, kDefinition, "positions", stop));
  return choose_epoch(connection, stop);
}

// A copy keeps its epoch when it resumes, so that it never takes the pipeline back from a newer
// one.
Result<> Positions::choose_epoch(Connection& connection, std::stop_token stop) {
  if (epoch_ != 0) {
    // A copy that has adopted the position has it under other names.
    const Reply newer = TRY(connection.execute(
        fmt::format("SELECT FROM {} WHERE ((pipeline = $1 AND shard = $4) OR sink_id = $5) AND "
                    "copy_id <> $2 AND epoch > $3",
                    table_.quoted()),
        {pipeline_, copy_id_, epoch_, shard_, sink_id_}, stop));
    return newer.size() > 0 ? taken_over() : Result<>();
  }
  // With the clock in it, an epoch that a failover has lost is not given out a second time.
  epoch_ = TRY(connection.execute(fmt::format("SELECT greatest(max(epoch) + 1, (extract(epoch FROM "
                                              "clock_timestamp()) * 1000000)::bigint) FROM {}",
                                              table_.quoted()),
                                  {}, stop))
               .integer(0, 0);
  return {};
}

Result<Positions::Found> Positions::take_over(Connection& connection, std::stop_token stop) {
  TRY(execute(connection,
              "UPDATE {table} SET epoch = $4, copy_id = $5 "
              "WHERE pipeline = $1 AND shard = {shard} AND copy_id <> $5 AND NOT ({mine})",
              {epoch_, copy_id_}, stop));
  const Reply raised = TRY(execute(connection,
                                   "UPDATE {table} SET epoch = $4, copy_id = $5 WHERE {mine} "
                                   "RETURNING sink_id, target_oid::oid, writer_count, routing_key",
                                   {epoch_, copy_id_}, stop));
  sink_id_ = epoch_;
  routing_ = {};
  if (raised.size() == 0) return Found::kNothing;
  sink_id_ = raised.integer(0, 0);
  routing_.writers = static_cast<std::size_t>(raised.integer(0, 2));
  routing_.key = key_in(raised.text(0, 3));
  return raised.integer(0, 1) == storage_.oid ? Found::kThisTable : Found::kAnotherTable;
}

std::unexpected<Error> Positions::table_was_replaced() const {
  return fail(
      fmt::format("{} has rows, but is not the table that this sink wrote to", target_.quoted()),
      fmt::format("if it has all the old one's rows, run UPDATE {} SET target_oid = {}::regclass "
                  "WHERE target = {}; otherwise empty it, to have it filled again",
                  table_.quoted(), quote_literal(target_.quoted()), quote_literal(target_.table)));
}

Result<bool> Positions::adopt_rule(Connection& connection, std::string rule, std::stop_token stop) {
  rule_ = std::move(rule);
  const Reply changed = TRY(execute(
      connection, "UPDATE {table} SET conflict_rule = $4 WHERE {mine} AND conflict_rule <> $4",
      {rule_}, stop));
  return changed.affected_rows() > 0;
}

Result<connector::SinkState> Positions::load(Connection& connection, std::stop_token stop) const {
  const Reply rows = TRY(execute(connection,
                                 "SELECT checkpoint, origin, definitions, routing_key FROM {table} "
                                 "WHERE {mine} ORDER BY writer",
                                 {}, stop));
  return state_in(rows, 0, rows.size());
}

Result<std::vector<WriterState>> Positions::writer_states(Connection& connection,
                                                          std::stop_token stop) const {
  const Reply rows =
      TRY(execute(connection,
                  "SELECT checkpoint, undo_floor, sequence, wrote_rows, writer_count "
                  "FROM {table} WHERE {mine} AND epoch = $4 ORDER BY writer FOR UPDATE",
                  {epoch_}, stop));
  if (rows.size() == 0) TRY(explain_absence(connection, stop));
  TRY(check_complete(rows.size(), rows.integer(0, 4)));
  std::vector<WriterState> all;
  all.reserve(rows.size());
  for (int row = 0; row < rows.size(); ++row) all.push_back(TRY(writer_state_in(rows, row)));
  return all;
}

Result<connector::SinkState> Positions::reset(Connection& connection, bool inherit,
                                              const WriterState& cleared,
                                              const std::vector<std::string>& key,
                                              std::stop_token stop) {
  connector::SinkState blank = inherit ? TRY(newcomer(connection, stop)) : connector::SinkState();
  blank.writers = {cleared.checkpoint};
  if (!cleared.checkpoint.empty()) blank.routing.key = key;
  // This row holds the epoch until the first position is stored.
  routing_ = blank.routing;
  TRY(replace(connection, blank, {cleared}, stop));
  return blank;
}

Result<> Positions::merge_shards(Connection& connection, const connector::SinkState& state,
                                 bool wrote_rows, std::stop_token stop) {
  WriterState progress{.checkpoint = state.writers.front(), .wrote_rows = wrote_rows};
  for (const auto& [stream, cursor] : progress.checkpoint) {
    // A cursor without an anchor is final, or stands before the first row.
    raise_floor(progress.floor, stream,
                cursor.anchor.empty() ? cursor.final_through : cursor.through);
  }
  routing_ = state.routing;
  return replace(connection, state, {progress}, stop);
}

Result<> Positions::store(Connection& connection, const connector::SinkState& state,
                          std::stop_token stop) const {
  TRY(postgres::lock_schema(connection, table_.schema, stop));
  if (!TRY(postgres::exists(connection, table_, stop))) return went_back_in_time();
  const std::vector<WriterState> old = TRY(writer_states(connection, stop));
  const bool rerouted = state.routing != routing_ || old.size() != state.writers.size();
  std::vector<WriterState> next;
  for (std::size_t writer = 0; writer < state.writers.size(); ++writer) {
    WriterState& heir = next.emplace_back(state.writers[writer]);
    for (std::size_t i = 0; i < old.size(); ++i) {
      if (!rerouted && i != writer) continue;
      if (!inherit(heir, old[i], state.definitions)) return went_back_in_time();
    }
  }
  return replace(connection, state, next, stop);
}

Result<WriterState> Positions::lock(Connection& connection, std::size_t writer,
                                    std::stop_token stop) const {
  auto found = execute_recurring(
      connection, R"(
      SELECT checkpoint, undo_floor, sequence, wrote_rows FROM {table}
      WHERE {mine} AND epoch = $4 AND writer = $5 AND writer_count = $6 AND routing_key = $7
        AND target_oid = coalesce(to_regclass($8), target_oid)
      FOR UPDATE)",
      {epoch_, static_cast<std::int64_t>(writer), static_cast<std::int64_t>(routing_.writers),
       stored_key(routing_.key), target_.quoted()},
      stop);
  if (!found && found.error().code == postgres::kUndefinedTable) return went_back_in_time();
  if (!found) return std::unexpected(std::move(found).error());
  if (found->size() == 0) TRY(explain_absence(connection, stop));
  return writer_state_in(*found, 0);
}

Result<> Positions::update(Connection& connection, std::size_t writer, const WriterState& progress,
                           std::stop_token stop) const {
  // The table is looked up again, since only now do this transaction's writes keep it in place.
  const Reply moved = TRY(execute_recurring(
      connection, R"(
      UPDATE {table} SET checkpoint = $5, undo_floor = $6, sequence = $7, wrote_rows = $8,
                         updated_at = now()
      WHERE {mine} AND writer = $4 AND target_oid = coalesce(to_regclass($9), target_oid)
        AND coalesce(pg_relation_filenode($10::oid), 0) = $11::oid)",
      {static_cast<std::int64_t>(writer), connector::to_json(progress.checkpoint),
       connector::to_json(progress.floor), progress.sequence, std::int64_t{progress.wrote_rows},
       target_.quoted(), storage_.relation, storage_.file},
      stop));
  return moved.affected_rows() == 1 ? Result<>() : explain_absence(connection, stop);
}

std::unexpected<Error> Positions::fork_is_too_deep(const connector::Rewind& rewind,
                                                   Position floor) const {
  return fail(
      fmt::format(
          "a reorganisation of source '{}' orphaned the blocks after {}, but the rows of {} "
          "can be undone only after block {}",
          rewind.stream, rewind.cursor.through.unit, target_.quoted(), floor.unit),
      fmt::format(
          "drop the table to have it filled again. Or put right its rows of blocks {} to {} "
          "yourself, then run UPDATE {} SET undo_floor = undo_floor - {} WHERE sink_id = "
          "{}; and start again",
          rewind.cursor.through.unit + 1, floor.unit, table_.quoted(), quote_literal(rewind.stream),
          sink_id_));
}

Result<Reply> Positions::execute(Connection& connection, std::string_view sql,
                                 std::vector<postgres::Parameter> parameters,
                                 std::stop_token stop) const {
  parameters.insert(parameters.begin(), {pipeline_, sink_, target_.table});
  return connection.execute(filled_in(sql), parameters, stop);
}

Result<Reply> Positions::execute_recurring(Connection& connection, std::string_view sql,
                                           std::vector<postgres::Parameter> parameters,
                                           std::stop_token stop) const {
  parameters.insert(parameters.begin(), {pipeline_, sink_, target_.table});
  return connection.execute_recurring(filled_in(sql), parameters, stop);
}

std::string Positions::filled_in(std::string_view sql) const {
  const std::string shard = quote_literal(shard_);
  return fmt::format(
      fmt::runtime(sql), fmt::arg("table", table_.quoted()), fmt::arg("shard", shard),
      fmt::arg("mine", "pipeline = $1 AND sink = $2 AND target = $3 AND shard = " + shard));
}

Result<> Positions::replace(Connection& connection, const connector::SinkState& state,
                            const std::vector<WriterState>& writer_states,
                            std::stop_token stop) const {
  TRY(execute(connection, "DELETE FROM {table} WHERE {mine}", {}, stop));
  const std::int64_t count = std::ssize(writer_states);
  connector::Notes notes = state.notes;
  notes[kStorageNote] = storage_.note;
  const std::string definitions = definitions_json(connector::with_notes(state.definitions, notes));
  for (std::int64_t writer = 0; writer < count; ++writer) {
    const auto& [checkpoint, floor, sequence, wrote_rows] = writer_states[writer];
    TRY(execute(connection, R"(
        INSERT INTO {table} (pipeline, sink, target, writer, format_version, sink_id, target_oid,
                             epoch, sequence, writer_count, routing_version, routing_key,
                             definitions, origin, checkpoint, undo_floor, wrote_rows,
                             conflict_rule, copy_id, shard)
        VALUES ($1, $2, $3, $4, $5, $6, $7::oid, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17,
                $18, $19, {shard}))",
                {writer, kFormatVersion, sink_id_, storage_.oid, epoch_, sequence, count,
                 connector::Routing::kVersion, stored_key(state.routing.key), definitions,
                 connector::to_json(state.origin), connector::to_json(checkpoint),
                 connector::to_json(floor), std::int64_t{wrote_rows}, rule_, copy_id_},
                stop));
  }
  return {};
}

Result<connector::SinkState> Positions::newcomer(Connection& connection,
                                                 std::stop_token stop) const {
  connector::SinkState blank{.writers = {{}}};
  const Reply others = TRY(connection.execute(
      fmt::format("SELECT origin FROM {} WHERE pipeline = $1 AND shard = $2 AND origin <> '{{}}' "
                  "ORDER BY updated_at DESC LIMIT 1",
                  table_.quoted()),
      {pipeline_, shard_}, stop));
  if (others.size() > 0) {
    blank.origin = TRY(connector::checkpoint_from_json(others.text(0, 0)));
  }
  return blank;
}

Result<> Positions::check_complete(std::int64_t rows, std::int64_t writers) const {
  if (rows == writers) return {};
  return fail(
      fmt::format("{} holds the positions of {} of its {} writers", table_.quoted(), rows, writers),
      "restore the missing rows from a backup, or start over with --clear-state");
}

Result<> Positions::explain_absence(Connection& connection, std::stop_token stop) const {
  const Reply found = TRY(
      execute(connection,
              "SELECT max(epoch), to_regclass($5)::oid, pg_relation_filenode($6::oid), "
              "max(epoch) FILTER (WHERE copy_id <> $7) FROM {table} WHERE ({mine}) OR sink_id = $4",
              {sink_id_, target_.quoted(), storage_.relation, copy_id_}, stop));
  // After a failover, a later sink of this very copy may have raised it.
  if (found.integer(0, 3) > epoch_) return taken_over();
  if (found.integer(0, 0) == epoch_ && found.integer(0, 1) != storage_.oid) {
    return resume_because(fmt::format("{} has been replaced", target_.quoted()));
  }
  if (found.integer(0, 0) == epoch_ && found.integer(0, 2) != storage_.file) {
    return resume_because(fmt::format("{} has been truncated or rewritten", target_.quoted()));
  }
  return went_back_in_time();
}

}  // namespace penstock::sinks::pg
