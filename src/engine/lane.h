#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/log.h"
#include "base/retry.h"
#include "engine/outlet.h"
#include "engine/plan.h"
#include "engine/routing.h"

namespace penstock::engine {

// A sink as a lane sees it.
struct Destination {
  struct Writer {
    Outlet* outlet;
    Cursor cursor;  // How far the lane's stream has been sent to it.
  };

  const SinkNode* node;
  Routing routing;
  std::vector<Writer> writers;
};

// When a lane ends by itself.
enum class LaneEnd : std::uint8_t {
  kNever,
  kAtRangeEnd,
  kWhenLevel,  // Once all its writers stand at one cursor.
};

// Reads one source, runs the transforms and feeds some sinks, all on the calling thread.
//
// Writers may start from different cursors. The lane reads for the hindmost only, up to where the
// next ones wait, so that no writer is ever sent a row twice.
class Lane {
 public:
  Lane(const Plan& plan, const SourceNode& source, ScanFilter range, LaneEnd end,
       std::vector<Destination> destinations, Log log);

  // `stop` ends it between deliveries; `abort` also ends a wait for a full queue.
  Result<> run(std::stop_token stop, std::stop_token abort);

 private:
  // One reader's worth of work. True if the lane is done.
  Result<bool> advance(std::stop_token stop, std::stop_token abort);
  Result<> rewind_orphaned_writers(std::stop_token stop, std::stop_token abort);
  Result<> read(const ReadRequest& request, std::stop_token stop, std::stop_token abort);
  Result<sql::Inputs> transform(const Batch& batch, std::stop_token stop) const;

  // These two act on the writers that stand at `from`.
  Result<> deliver(const Cursor& from, const std::optional<Rows>& rows, const Progress& progress,
                   std::stop_token stop, std::stop_token abort);
  Result<> rewind(const Cursor& from, const Cursor& to, std::stop_token abort);

  // The writers' distinct cursors, hindmost first.
  std::vector<Cursor> cursors() const;

  const SourceNode& source_;
  std::vector<const TransformNode*> transforms_;
  ScanFilter range_;
  LaneEnd end_;
  std::vector<Destination> destinations_;
  Log log_;
  Backoff backoff_;
};

}  // namespace penstock::engine
