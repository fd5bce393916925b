#pragma once

#include <cstdint>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "sinks/postgres/client.h"
#include "sinks/postgres/rows/changes.h"

namespace penstock::sinks::pg {

struct DeadLetter {
  Change change;
  Error reason;
};

// One sink's rows in `_penstock_dead_letters`. Every method runs within the caller's transaction.
class DeadLetters {
 public:
  DeadLetters(std::string pipeline, std::string sink, TableName target);

  const TableName& table() const { return table_; }
  Result<> create(Connection& connection, std::stop_token stop) const;
  // They are numbered after `step`, and routed by `key`.
  Result<> add(Connection& connection, std::span<const DeadLetter> letters, std::int64_t sink_id,
               std::int64_t step, const std::vector<std::string>& key, std::stop_token stop) const;
  // Also for a sink that has none now, but may have had: it needs neither the table nor rights on
  // it.
  Result<> remove(Connection& connection, const std::string& condition, std::stop_token stop) const;

  // Whether the table exists, and the role may read and delete its rows.
  Result<bool> is_usable(Connection& connection, std::stop_token stop) const;

 private:
  std::string pipeline_;
  std::string sink_;
  std::string target_;
  TableName table_;
};

}  // namespace penstock::sinks::pg
