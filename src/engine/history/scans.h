#pragma once

#include <array>
#include <chrono>
#include <mutex>
#include <stop_token>

#include "base/log.h"
#include "engine/history/lanes.h"
#include "engine/history/scan.h"
#include "engine/history/track.h"
#include "engine/schedule/schedule.h"

namespace penstock::engine {

// Works off what one track owes its writers. Safe to call from several threads.
class Scans {
 public:
  // With Goal::kLevelWriters, a writer is owed only what another has.
  Scans(Track track, Goal goal, std::mutex& paying, Log log);

  const Track& track() const { return track_; }

  // One scan after another, until `stop`.
  Result<> run_lane(std::size_t lane, std::stop_token stop);

  lookup::Intervals running() const;
  // Whether a sink that has not failed is owed anything that can be read.
  Result<bool> has_work() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Debts {
    lookup::Region recent;
    lookup::Region old;
    std::vector<Recipient> recipients;
  };

  // It is left alone for a while.
  struct Unreadable {
    lookup::Region region;
    Clock::time_point since;
    std::int64_t newest = 0;  // The last serial at that time.
  };

  lookup::Region unreadable() const;
  Result<Debts> debts(bool (*counts)(const Recipient&)) const;
  Result<bool> scan_once(std::size_t lane, std::stop_token stop);

  Track track_;
  Goal goal_;
  std::mutex& paying_;
  Log log_;
  std::array<Scan::Stall, Lanes::kCount> stalls_;  // Each is for its own lane's thread.

  mutable std::mutex mutex_;
  Lanes lanes_;
  Unreadable unreadable_;
};

}  // namespace penstock::engine
