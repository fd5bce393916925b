#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/log.h"
#include "engine/flow.h"
#include "engine/plan/plan.h"
#include "engine/start/sink_notes.h"

namespace penstock::engine {

// Gives every writer of every sink a cursor for each source that feeds it. `stored` has what each
// sink's `open` returned.
//
// A stored position always outranks the file. A sink without one starts where the file says, except
// that "from now" means the pipeline's first start. A sink that stores nothing starts with the
// hindmost of those that do, and one that takes only new rows with the foremost.
Result<std::vector<ActiveSink>> resume(const Plan& plan, const BoundsBySource& all_bounds,
                                       const std::vector<std::optional<SinkState>>& stored,
                                       const Log& log);

// Where each sink that had a position resumes.
void log_resumption(const Plan& plan, std::span<const ActiveSink> sinks,
                    const std::vector<std::optional<SinkState>>& stored, const Log& log);

// Fails if two cursors from which `stream` starts belong to different streams.
Result<> check_same_stream(const std::string& stream, const Cursor& origin, const Cursor& now);

// What of a cursor still stands, and whether that is final by now.
Result<Cursor> surviving_now(Source& source, const Cursor& cursor, std::stop_token stop);

}  // namespace penstock::engine
