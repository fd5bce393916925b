#pragma once

#include <chrono>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/log.h"
#include "lookup/postgres/layout.h"
#include "lookup/store.h"

namespace penstock::lookup::pg {

// Finds a table's changes with SELECT alone: new rows by their time, and that anything else has
// happened by a checksum of all keys. It skips a query's turns so that a slow one runs a tenth of
// the time at most.
class Poller {
 public:
  Poller(Layout layout, std::chrono::milliseconds interval, Log log);

  // Call just before the table is read whole.
  Result<> begin_reload(postgres::Connection& connection, std::stop_token stop);
  // Call after a reload that `changes` asked for.
  void end_reload() { pace_checksum(); }
  // Empty if the table must be read whole.
  Result<std::optional<ChangeFeed::Update>> changes(postgres::Connection& connection,
                                                    const Contents& cached, std::stop_token stop);

 private:
  using Clock = std::chrono::steady_clock;

  std::string query(bool with_checksum) const;
  void pace_checksum();

  Layout layout_;
  std::chrono::milliseconds interval_;
  Log log_;
  std::optional<std::string> newest_;  // Empty if the table has no usable time column.
  Clock::time_point began_;
  Clock::time_point next_checksum_;
  Clock::time_point next_new_rows_;
  bool has_warned_ = false;
};

}  // namespace penstock::lookup::pg
