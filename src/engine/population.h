#pragma once

#include <chrono>
#include <stop_token>
#include <string>
#include <utility>

#include "base/log.h"
#include "engine/plan.h"

namespace penstock::engine {

// The filling of one dynamic table from one source. Like a sink it has a cursor, stored with its
// keys, and is given each row once; unlike one it commits before the rows go any further. For one
// thread at a time.
class Population {
 public:
  // Takes over from any other running copy. It begins at `start`, unless it has a stored cursor and
  // would have found the same keys up to there.
  static Result<Population> resume(const TableNode& node, const SourceNode& source,
                                   const Cursor& start, bool starts_now, const Log& log,
                                   std::stop_token stop);

  const TableNode& node() const { return *node_; }
  const std::string& stream() const { return stream_; }
  const Cursor& origin() const { return origin_; }
  const Cursor& cursor() const { return cursor_; }

  // `found` has the values that its query gave for the rows up to `to`, or is null if none.
  Result<> advance(const Batch* found, const Cursor& to, std::stop_token stop);
  // Removes the keys found after `to`.
  Result<> rewind(const Cursor& to, std::stop_token stop);
  // Stores a cursor that has passed no key since it was last stored. That only saves reading those
  // rows again, so an outage is no failure.
  Result<> save(std::stop_token stop);

 private:
  using Clock = std::chrono::steady_clock;

  Population(const TableNode& node, std::string stream)
      : node_(&node), stream_(std::move(stream)) {}
  Result<> save_at(const Cursor& cursor, std::stop_token stop);
  Result<> commit(lookup::Filling filling, const Cursor& to, std::stop_token stop);

  const TableNode* node_;
  std::string stream_;
  Cursor origin_;
  Cursor cursor_;
  bool is_saved_ = true;
  Clock::time_point next_save_;
};

}  // namespace penstock::engine
