#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>

#include "base/log.h"
#include "engine/execute/pushed_filter.h"
#include "engine/execute/spreader.h"
#include "engine/execute/subscriber.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// What all the reading of one source has in common.
struct ReadContext {
  const Plan& plan;
  const SourceNode& source;
  ScanFilter range;
  Log log;
  std::stop_token stop;   // Ends the reading between two deliveries, or in a wait for a table.
  std::stop_token abort;  // Also ends a wait for a full queue.
  // Told of each table that has too many keys to narrow what a reader is asked for.
  std::function<void(const lookup::DynamicTable&)> on_too_large;
};

// Where a task is at work, and so who is held up if it fails.
struct Step {
  std::string node;
  Cursor from;
};

// Passes one source's messages through the transforms to subscribers, and moves their cursors.
struct Executor {
  const ReadContext& context;
  Patience patience;
  Step step;                                  // Kept up to date.
  lookup::Moment as_of;                       // The rows existed by then.
  Replays replays;                            // Of the members.
  std::map<std::string, Spreader> spreaders;  // By transform.
  std::stop_token interrupt;                  // Ends a wait for a transform's pace.
  // Asked after such a wait, and after the transform: may rows through that cursor still go on?
  std::function<Result<bool>(const Cursor&)> is_still_valid;

  // Which rows can matter to `members`, which stand at `from`.
  sql::Condition required_by(Subscribers members, const Cursor& from) const;
  // Whether rows for them would now have to wait for a transform's pace.
  bool would_wait(Subscribers members) const;
  // False unless all of them have moved on: a table gained a key that the rows do not cover, a sink
  // was left behind, or the rows are no longer valid.
  Result<bool> deliver(Subscribers members, const Cursor& from, const std::optional<Rows>& rows,
                       const Progress& progress, const PushedFilter& pushed);
  // Takes back those that stand at `from`. False if a sink was left behind.
  Result<bool> rewind(Subscribers subscribers, const Cursor& from, const Cursor& to);
};

}  // namespace penstock::engine
