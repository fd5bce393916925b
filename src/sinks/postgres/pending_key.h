#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <stop_token>

#include "connector/sink.h"
#include "sinks/postgres/destination.h"

namespace penstock::sinks::pg {

// Sorting a table's keys once is much cheaper than adding each to an index. So a new table does
// without its primary key while it gets a flood of final rows whose key cannot repeat. Meanwhile a
// constraint names the key's column, by which any other writer knows to build it first.
class PendingKey {
 public:
  // It refers to both.
  PendingKey(const Destination& to, Connection& connection, bool may_be_pending);

  // These two run transactions of their own.
  // Puts the key off before a first commit that allows it, and builds it before one that needs it.
  Result<> prepare_for(const connector::Commit& commit, std::stop_token stop);
  // Does nothing unless the key is pending. Readers are not held up.
  Result<> build(std::stop_token stop);

  // A failover can lose the building of the key, and leave the position as it was. So each commit
  // checks for that, until one that followed it is known to have happened.
  Result<> check_in_commit(std::stop_token stop) const;
  void note_commit() { is_unconfirmed_ = false; }

 private:
  enum class Stage : std::uint8_t { kWhole, kPutOff, kNeedsIndex, kNeedsConstraint };

  bool sink_allows_it() const;
  Result<bool> put_off(std::stop_token stop);
  Result<> create_index(std::stop_token stop);
  Result<> add_constraint(std::stop_token stop);

  const Destination& to_;
  Connection& connection_;
  Stage stage_;
  std::int64_t rows_ = 0;  // That this writer was given.
  bool is_unconfirmed_ = false;
  std::optional<std::chrono::steady_clock::time_point> next_attempt_;  // After one has failed.
};

}  // namespace penstock::sinks::pg
