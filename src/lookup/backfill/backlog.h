#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "lookup/backfill/region.h"

namespace penstock::lookup {

using RegionsBySource = std::map<std::string, Region>;

// How far the sinks have come with history.
struct Report {
  std::int64_t newest = 0;  // It says nothing of later serials.
  Region due;               // The blocks that existed when each serial was new.
  RegionsBySource owed;     // What of that some sink has not committed.
  Intervals running;        // The serials that are being read.
};

// The keys whose history is not complete.
struct Backlog {
  std::int64_t waiting = 0;  // Or running.
  std::int64_t failed = 0;
  std::int64_t blocks_left = 0;  // Of the key that has most.
  double work_left = 0;          // The blocks of all keys added up.
  double work_done = 0;          // Likewise, since the run began, if that is known.
  std::string error;             // Of one that has failed.
  std::int64_t unseen = 0;       // Of keys that were asked about: those that no run has taken up.
};

}  // namespace penstock::lookup
