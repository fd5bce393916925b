#pragma once

#include <cstddef>
#include <cstdint>
#include <stop_token>
#include <string>

#include "engine/sink.h"
#include "postgres/catalog.h"
#include "postgres/connection.h"

namespace penstock::sinks::pg {

// One sink's rows in `_penstock_positions`, one for each writer. Every method but `check` runs
// within the caller's transaction.
class Positions {
 public:
  Positions(std::string pipeline, std::string sink, postgres::TableName target);

  Result<> check(postgres::Connection& connection, std::stop_token stop) const;
  // Creates `_penstock_positions` if need be, and finds the positions of a renamed table.
  Result<> prepare(postgres::Connection& connection, std::stop_token stop);

  // Raises the epoch, after which an older copy's commits fail. Positions belong to the table
  // itself, not its name, so they are dropped if an empty table has replaced it.
  Result<engine::SinkState> take_over(postgres::Connection& connection, bool clear_state,
                                      bool target_is_empty, std::stop_token stop);
  // Whether the sink has written rows at all, and any of blocks that were not final then.
  struct Written {
    bool any = false;
    bool unfinalised = false;
  };
  Result<Written> written(postgres::Connection& connection, std::stop_token stop) const;
  Result<> store(postgres::Connection& connection, const engine::SinkState& state,
                 std::stop_token stop) const;

  // Moves a writer's position, and locks it until the transaction ends. Fails if the commit's
  // rewind reaches rows that are in the table.
  Result<> advance(postgres::Connection& connection, std::size_t writer,
                   const engine::Commit& commit, std::stop_token stop) const;
  // Waits for any unfinished commit of the writer, so that the answer is final.
  Result<engine::Checkpoint> settled(postgres::Connection& connection, std::size_t writer,
                                     std::stop_token stop) const;

 private:
  // Runs `sql` with {table} and {mine} filled in. Its own parameters start at $4.
  Result<postgres::Reply> execute(postgres::Connection& connection, std::string_view sql,
                                  std::vector<postgres::Parameter> parameters,
                                  std::stop_token stop) const;
  Result<> insert(postgres::Connection& connection, const engine::SinkState& state,
                  const std::string& newest_rows, std::stop_token stop) const;
  Result<engine::SinkState> load(postgres::Connection& connection, std::stop_token stop) const;
  std::unexpected<Error> orphaned(const engine::Rewind& rewind, std::int64_t newest_unit) const;

  std::string pipeline_;
  std::string sink_;
  postgres::TableName target_;
  postgres::TableName table_;
  std::int64_t target_oid_ = 0;
  std::int64_t epoch_ = 0;
};

}  // namespace penstock::sinks::pg
