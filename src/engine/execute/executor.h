#pragma once

#include <optional>
#include <stop_token>

#include "base/log.h"
#include "engine/execute/pushed_filter.h"
#include "engine/plan/plan.h"
#include "engine/read/task_group.h"

namespace penstock::engine {

// Passes one source's messages through the transforms, to those subscribers that stand
// at `from`, and moves their cursors. `stop` ends a wait for a table, and `abort` one for a full
// queue.
struct Executor {
  const Plan& plan;
  const SourceNode& source;
  Subscribers& subscribers;
  const Log& log;
  std::stop_token stop;
  std::stop_token abort;
  Step& step;                     // Kept up to date.
  WriterQueue::GivesUp gives_up;  // Also ends that wait, and the sink is then set aside.
  lookup::Moment as_of;           // The rows existed by then.

  bool serves(const Cursor& from) const;
  // Which rows can matter to the parts at `from`.
  sql::Condition required_at(const Cursor& from) const;
  // False if a table gained a key that the rows do not cover. That table has then moved on, and
  // whatever comes after it has not.
  Result<bool> deliver(const Cursor& from, const std::optional<Rows>& rows,
                       const Progress& progress, const PushedFilter& pushed) const;
  Result<> rewind(const Cursor& from, const Cursor& to) const;
};

}  // namespace penstock::engine
