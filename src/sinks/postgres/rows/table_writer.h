#pragma once

#include <cstdint>
#include <stop_token>
#include <utility>

#include "postgres/connection.h"
#include "sinks/postgres/rows/changes.h"
#include "sinks/postgres/rows/table.h"

namespace penstock::sinks::pg {

// Applies changes to a table by binary COPY, which is fastest but cannot upsert, or else by INSERT.
class TableWriter {
 public:
  explicit TableWriter(Table table) : table_(std::move(table)) {}

  enum class Way : std::uint8_t {
    kFastest,  // COPY fails if a key exists.
    kInsert,
    kWatchingKeys,  // By INSERT, and fails if a trigger gives a row another key.
  };

  // Has the effect of applying the changes one by one.
  Result<> write(postgres::Connection& connection, Changes changes, Way way, std::stop_token stop);
  // Keeps to upserts until conflicts stop. False if it already does.
  bool expect_conflicts();

 private:
  // A failed COPY leaves dead rows and a line in the server's log, so it is not retried at once.
  static constexpr int kCleanUpsertsBeforeCopy = 3;

  Result<> copy(postgres::Connection& connection, Changes changes, std::stop_token stop) const;
  // These say whether any key existed.
  Result<bool> upsert(postgres::Connection& connection, Changes changes, Way way,
                      std::stop_token stop) const;
  Result<bool> apply(postgres::Connection& connection, Changes changes, const Round& round,
                     const ConflictRule& rule, Way way, std::stop_token stop) const;
  Result<KeyGroups> group_by_stored_key(postgres::Connection& connection, Changes changes,
                                        std::stop_token stop) const;
  Result<Ranks> rank(postgres::Connection& connection, Changes changes, const KeyGroups& groups,
                     std::stop_token stop) const;

  Table table_;
  int upserts_left_ = 0;
};

}  // namespace penstock::sinks::pg
