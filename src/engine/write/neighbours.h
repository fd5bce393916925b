#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/log.h"
#include "engine/start/preflight.h"

namespace penstock::engine {

// Another sink of a table may be gone for good, and have left rows that are not final. Nothing
// tells that from a pause, so those who write the table undo its orphans whenever it does not.
class Neighbours {
 public:
  Neighbours() = default;
  // Once the sinks are open.
  Neighbours(const Plan& plan, const BoundsBySource& all_bounds, std::span<const CheckedSink> sinks,
             Log log);

  // Looks at the chain once, for those that `sink` has.
  Result<> review(const SinkNode& sink, std::stop_token stop);

 private:
  struct Neighbour {
    const SinkNode* of;
    std::unique_ptr<Sink> table;  // A copy, since the sink itself may be opened again meanwhile.
    const SourceNode* source;     // One that reads the same chain.
    StoredSink stored;
    std::string stream;
    Cursor cursor;
  };

  // False once there is nothing more to watch.
  Result<bool> review(Neighbour& neighbour, std::stop_token stop) const;

  std::vector<Neighbour> all_;
  Log log_;
};

}  // namespace penstock::engine
