#pragma once

#include <chrono>
#include <stop_token>
#include <vector>

#include "base/log.h"
#include "engine/history/scans.h"

namespace penstock::engine {

// Tells applications and the monitor how far one table's keys have come, by what the sinks have
// committed. A key is done once they all have it for the blocks that existed when it was added.
// For one thread.
class Reporter {
 public:
  Reporter(const Plan& plan, const TableNode& table, std::vector<const Scans*> tracks, Log log)
      : plan_(plan), table_(table), tracks_(std::move(tracks)), log_(std::move(log)) {}

  // Keys that are done are reported at once, and the progress of others now and then.
  Result<> report(std::stop_token stop);

 private:
  using Clock = std::chrono::steady_clock;
  using Standing = std::vector<std::vector<Recipient>>;  // For each track.

  lookup::Backfill& backfill() const { return *table_.table->backfill(); }
  Result<> take_up(std::int64_t newest, const Standing& standing, std::stop_token stop);
  lookup::RegionsBySource owed(const lookup::RegionsBySource& due, const Standing& standing) const;
  Result<> count(std::stop_token stop);

  const Plan& plan_;
  const TableNode& table_;
  std::vector<const Scans*> tracks_;
  Log log_;

  std::optional<std::int64_t> newest_;  // The last serial taken up.
  lookup::RegionsBySource due_;         // Only of the serials in `open_`.
  lookup::Intervals open_;              // Those that have not been reported as done.
  lookup::Backlog backlog_;
  Clock::time_point next_progress_;
};

}  // namespace penstock::engine
