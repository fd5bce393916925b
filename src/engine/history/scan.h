#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <stop_token>
#include <vector>

#include "base/log.h"
#include "engine/history/track.h"

namespace penstock::engine {

// One reader's work on history: the first stretch of blocks in `owed` that any key has.
struct Scan {
  // Where one scan after another has failed.
  struct Stall {
    std::int64_t block = -1;
    std::chrono::steady_clock::time_point since;
    std::chrono::steady_clock::time_point last;
  };

  const Track& track;
  lookup::Region owed;
  std::vector<Recipient> recipients;
  std::mutex& paying;  // Held for each payment of the source.
  std::function<bool()> must_yield;
  Stall& stall;
  Log log;
  std::stop_token stop;

  struct Outcome {
    bool has_paid = false;
    // Its keys have failed, and cannot give it up, since another sink has had it.
    lookup::Region unreadable;
  };

  // It may leave off anywhere, since what it has not paid is still owed. Keys whose blocks cannot
  // be had fail, which is no failure of the scan.
  Result<Outcome> run();
};

}  // namespace penstock::engine
