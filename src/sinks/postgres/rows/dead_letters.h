#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/text/json_object.h"
#include "sinks/postgres/client.h"
#include "sinks/postgres/rows/changes.h"
#include "sinks/postgres/writer_scope.h"

namespace penstock::sinks::pg {

struct Rejected {
  Change change;
  Error reason;
  std::optional<std::string> row_key;  // See RowKeys.
};

// A row that the table has taken.
struct Overtaker {
  std::string row_key;
  Position position;
  std::int64_t follows = 0;  // The letters through this number came before it.
};

// One sink's rows in `_penstock_dead_letters`. Every method runs within the caller's transaction.
class DeadLetters {
 public:
  DeadLetters(std::string pipeline, std::string sink, TableName target);

  const TableName& table() const { return table_; }
  Result<> create(Connection& connection, std::stop_token stop) const;
  // They are numbered after `step`, and routed by `key`.
  Result<> add(Connection& connection, std::span<const Rejected> letters, std::int64_t sink_id,
               std::int64_t step, const std::vector<std::string>& key, std::stop_token stop) const;
  // Sets some columns. The role need not have the right to UPDATE.
  Result<> amend(Connection& connection, const std::string& condition, const JsonObject& values,
                 std::stop_token stop) const;
  // Notes in each letter the first row of the stream that has come after it with its key.
  Result<> note_overtakers(Connection& connection, const WriterScope& scope,
                           const std::string& stream, std::span<const Overtaker> rows,
                           std::stop_token stop) const;
  // Removes the letters that are among these rows, and returns the other rows.
  Result<Batch> withdraw(Connection& connection, const WriterScope& scope, const Batch& rows,
                         std::stop_token stop) const;

  // The rest are also for a sink that has none now, but may have had: they need neither the table
  // nor rights on it.
  Result<> remove(Connection& connection, const std::string& condition, std::stop_token stop) const;
  // Removes the orphans, and the notes of rows that are.
  Result<> undo(Connection& connection, const WriterScope& scope, std::string_view stream,
                Position surviving, std::stop_token stop) const;
  Result<bool> has_any(Connection& connection, const WriterScope& scope,
                       std::stop_token stop) const;
  // Whether the table exists, and the role may read and delete its rows.
  Result<bool> is_usable(Connection& connection, std::stop_token stop) const;
  // Whether it also has the columns for overtakers, which only its owner can add to an older one.
  Result<bool> follows_keys(Connection& connection, std::stop_token stop) const;

 private:
  // `values` is SQL for a JSON object, and may read `letter` and what `joined` names.
  std::string amendment(std::string_view joined, std::string_view condition,
                        std::string_view values) const;

  std::string pipeline_;
  std::string sink_;
  std::string target_;
  TableName table_;
};

}  // namespace penstock::sinks::pg
