#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "connector/message.h"
#include "sinks/postgres/client.h"
#include "sinks/postgres/positions.h"
#include "sinks/postgres/rows/changes.h"
#include "sinks/postgres/rows/statements.h"
#include "sinks/postgres/rows/table.h"
#include "sinks/postgres/undo/table_traits.h"
#include "sinks/postgres/writer_scope.h"

namespace penstock::sinks::pg {

// One writer's entries in `_penstock_journal`, one for each change that a reorg could undo or
// expose. Changes that are written together form a step, and a key's first entry in a step holds
// the row that the step found. Every method runs within the caller's transaction.
//
// A floor has, as each cursor's `through`, the place up to which rows are never undone.
class Journal {
 public:
  // The `format_version` of an entry that went by the rule for revisions.
  static constexpr int kRevisionFormat = 2;

  static TableName table_in(const std::string& schema);
  static Result<> create(Connection& connection, const std::string& schema, std::stop_token stop);

  Journal(Table table, WriterScope scope);

  struct Parts {
    std::vector<Change> plain;       // These go first.
    std::vector<Change> journalled;  // Those above the floor, and any that follow one in its key.
  };
  Result<Parts> divide(Connection& connection, Changes changes, const WriterState& state,
                       std::stop_token stop) const;

  // With a key: cuts journalled changes into steps. A table with traits gets one for each block, so
  // that an undo only has to restore rows that the table has held.
  std::vector<Changes> steps(Changes changes, const connector::Checkpoint& floor,
                             const TableTraits& traits) const;

  // With a key: call it just before the changes are written. Entries are numbered after `step`.
  Result<> record(Connection& connection, Changes changes, const connector::Checkpoint& floor,
                  const TableTraits& traits, std::int64_t step, std::stop_token stop) const;
  // Without a key: inserts the rows too, to learn where they went.
  Result<> insert_and_record(Connection& connection, Changes changes, std::int64_t step,
                             std::stop_token stop) const;

  // The same for a `statement` that writes the table `stored`, and has only RETURNING left to add.
  // `rows` has the places. `ordinal` gives that of each row written, or is NULL if they are in
  // order. Returns how many there were.
  Result<std::int64_t> record_written(Connection& connection, const std::string& statement,
                                      const Incoming& rows, std::string_view ordinal,
                                      std::int64_t step, std::stop_token stop) const;

  // Drops the entries that no undo above the floor can need.
  Result<> prune(Connection& connection, const connector::Checkpoint& floor,
                 std::stop_token stop) const;

  // With a key: equal for the changes that the table takes for those of one row.
  Result<std::vector<std::int64_t>> routes(Connection& connection, Changes changes,
                                           std::stop_token stop) const;

 private:
  std::vector<Change> without_superseded(Changes changes, const connector::Checkpoint& floor,
                                         const TableTraits& traits) const;

  Table table_;
  WriterScope scope_;
  std::string journal_;  // Quoted.
};

}  // namespace penstock::sinks::pg
