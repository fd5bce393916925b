#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stop_token>

#include "base/log.h"
#include "base/retry.h"
#include "engine/convoy.h"
#include "engine/dispatch.h"
#include "engine/plan.h"

namespace penstock::engine {

// When a lane ends by itself.
enum class LaneEnd : std::uint8_t {
  kNever,
  kAtRangeEnd,
  kWhenLevel,  // Once all its sinks' writers stand at one cursor.
};

// Reads one source for some sinks and dynamic tables, on the calling thread.
//
// They may start from different cursors. The lane reads for the hindmost only, up to where the next
// ones wait, so that none is ever sent a row twice.
class Lane {
 public:
  // `number` is its place in the convoy.
  Lane(const Plan& plan, const SourceNode& source, ScanFilter range, LaneEnd end, Load load,
       Convoy& convoy, std::size_t number, Log log);

  // `stop` ends it between deliveries; `abort` also ends a wait for a full queue.
  Result<> run(std::stop_token stop, std::stop_token abort);

 private:
  // One reader's worth of work. True if the lane is done.
  Result<bool> advance(const Dispatch& dispatch);
  Result<bool> read_to_end(const Cursor& from, const Dispatch& dispatch);
  Result<> rewind_orphans(const Dispatch& dispatch);
  // False if it left off because its load has changed or must be rewound.
  Result<bool> read(const ReadRequest& request, const Dispatch& dispatch);
  Result<> deliver(const Cursor& from, std::optional<Rows> rows, const Progress& progress,
                   const Dispatch& dispatch);
  Result<bool> others_still_stand(const Cursor& from, const Cursor& to, std::stop_token stop);
  Result<Cursor> surviving(const Cursor& cursor, std::stop_token stop) const;

  const Plan& plan_;
  const SourceNode& source_;
  ScanFilter range_;
  LaneEnd end_;
  Load load_;
  Convoy& convoy_;
  std::size_t number_;
  std::stop_token more_load_;
  Log log_;
  Backoff backoff_;
};

}  // namespace penstock::engine
