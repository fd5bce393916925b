#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "sinks/postgres/destination.h"

namespace penstock::sinks::pg {

// Follows the keys of dead letters, so that no replay puts one over a newer row. A `row_key` is
// equal for the rows that replace each other. Every method runs within the caller's transaction.
class RowKeys {
 public:
  RowKeys(const Destination& to, WriterScope scope) : to_(to), scope_(scope) {}

  // None if no row replaces another.
  const std::vector<std::string>& columns() const {
    return to_.aggregate ? to_.aggregate->row_key : to_.table.key;
  }
  // Empty without a key. One that the table cannot hold stands for itself.
  Result<std::optional<std::string>> of_rejected(Connection& connection, const Change& change,
                                                 std::stop_token stop) const;
  // The table has taken all the changes but the rejected, which are the letters after `step`.
  Result<> overtake(Connection& connection, Changes changes, std::span<const Rejected> rejected,
                    std::int64_t step, std::stop_token stop) const;
  // Letters from under another key are not followed any longer, even if that comes back.
  Result<> forget_others(Connection& connection, std::stop_token stop) const;

 private:
  std::string prefix() const;
  std::string named(std::int64_t hash, const Change& change) const;
  Result<std::vector<std::string>> of(Connection& connection, Changes changes,
                                      std::stop_token stop) const;

  const Destination& to_;
  WriterScope scope_;
};

}  // namespace penstock::sinks::pg
