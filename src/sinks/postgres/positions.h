#pragma once

#include <cstddef>
#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "connector/sink.h"
#include "sinks/postgres/client.h"
#include "sinks/postgres/setup/storage.h"

namespace penstock::sinks::pg {

// One writer's row.
struct WriterState {
  connector::Checkpoint checkpoint;
  connector::Checkpoint floor;  // Rows at or before each cursor's `through` cannot be undone.
  std::int64_t sequence = 0;    // Every commit raises it, and numbers its journal entries by it.
  bool wrote_rows = false;
};

std::string stored_key(const std::vector<std::string>& key);
std::string definitions_json(const connector::Definitions& definitions);
// Reads the columns `checkpoint, origin, definitions, routing_key` of a sink's writers.
Result<connector::SinkState> state_in(const Reply& rows, int first, int count);

void raise_floor(connector::Checkpoint& floor, const std::string& stream, Position position);

// These errors have the engine start again from what the database holds.
std::unexpected<Error> resume_because(std::string message);
std::unexpected<Error> went_back_in_time();

// One sink's rows in `_penstock_positions`, one for each writer. Every method that changes them
// runs within the caller's transaction.
class Positions {
 public:
  // All sinks of one running copy of the pipeline have the same `copy_id`.
  Positions(std::string pipeline, std::int64_t copy_id, std::string sink, TableName target);

  // Not yet taken over.
  Positions for_shard(std::string shard) const;

  const std::string& pipeline() const { return pipeline_; }
  const std::string& sink() const { return sink_; }
  std::int64_t copy_id() const { return copy_id_; }
  const std::string& shard() const { return shard_; }
  const TableName& table() const { return table_; }
  // Fails if a newer Penstock stored them. The table must exist.
  Result<> check_version(Connection& connection, std::stop_token stop) const;
  // The state of a sink that is new to the pipeline.
  Result<connector::SinkState> newcomer(Connection& connection, std::stop_token stop) const;
  // Runs `sql` with {table}, {shard} and {mine} filled in. Its own parameters start at $4.
  Result<Reply> execute(Connection& connection, std::string_view sql,
                        std::vector<postgres::Parameter> parameters, std::stop_token stop) const;

  // Creates `_penstock_positions` if need be, and fails if a newer copy has taken over.
  Result<> prepare(Connection& connection, Storage storage, std::stop_token stop);

  // Raises the epoch, after which an older copy's commits fail, whichever sinks it has in the
  // schema.
  enum class Found : std::uint8_t { kNothing, kThisTable, kAnotherTable };
  Result<Found> take_over(Connection& connection, std::stop_token stop);
  std::unexpected<Error> table_was_replaced() const;
  Result<> check_complete(std::int64_t rows, std::int64_t writers) const;

  // These follow `take_over`.
  std::int64_t sink_id() const { return sink_id_; }
  const connector::Routing& routing() const { return routing_; }
  // Says whether the stored rule was another.
  Result<bool> adopt_rule(Connection& connection, std::string rule, std::stop_token stop);
  Result<connector::SinkState> load(Connection& connection, std::stop_token stop) const;
  Result<std::vector<WriterState>> writer_states(Connection& connection,
                                                 std::stop_token stop) const;
  // Stores a state that has not begun. With `inherit`, its origin is where the pipeline's other
  // sinks began. `cleared` has any streams that remain of a clearing, whose entries have the `key`.
  Result<connector::SinkState> reset(Connection& connection, bool inherit,
                                     const WriterState& cleared,
                                     const std::vector<std::string>& key, std::stop_token stop);
  Result<> store(Connection& connection, const connector::SinkState& state,
                 std::stop_token stop) const;
  // Stores the state that follows the shards, of whose rows none can be undone.
  Result<> merge_shards(Connection& connection, const connector::SinkState& state, bool wrote_rows,
                        std::stop_token stop);
  // Once `store` is committed.
  void set_routing(connector::Routing routing) { routing_ = std::move(routing); }

  // Waits for any unfinished commit of the writer, and holds off others until the transaction ends.
  Result<WriterState> lock(Connection& connection, std::size_t writer, std::stop_token stop) const;
  Result<> update(Connection& connection, std::size_t writer, const WriterState& progress,
                  std::stop_token stop) const;
  std::unexpected<Error> fork_is_too_deep(const connector::Rewind& rewind, Position floor) const;

 private:
  Result<Reply> execute_recurring(Connection& connection, std::string_view sql,
                                  std::vector<postgres::Parameter> parameters,
                                  std::stop_token stop) const;
  std::string filled_in(std::string_view sql) const;
  Result<> choose_epoch(Connection& connection, std::stop_token stop);
  Result<> replace(Connection& connection, const connector::SinkState& state,
                   const std::vector<WriterState>& writer_states, std::stop_token stop) const;
  // Says why this run's rows are not there.
  Result<> explain_absence(Connection& connection, std::stop_token stop) const;

  std::string pipeline_;
  std::int64_t copy_id_;
  std::string sink_;
  std::string shard_;
  TableName target_;
  TableName table_;
  Storage storage_;
  std::int64_t sink_id_ = 0;
  std::int64_t epoch_ = 0;
  connector::Routing routing_;
  std::string rule_;
};

}  // namespace penstock::sinks::pg
