#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/log.h"
#include "engine/flow.h"
#include "engine/plan.h"

namespace penstock::engine {

using Extents = std::map<std::string, Extent, std::less<>>;  // By source.

// Gives every writer of every sink a cursor for each source that feeds it. `stored` has what each
// sink's `open` returned.
//
// A stored position always outranks the file. A sink without one starts where the file says, except
// that "from now" means the pipeline's first start. A sink that stores nothing starts with the
// hindmost of those that do, and one that takes only new rows with the foremost.
Result<std::vector<ActiveSink>> resume(const Plan& plan, const Extents& extents,
                                       const std::vector<std::optional<SinkState>>& stored,
                                       const Log& log);

// Fails if two cursors from which `stream` starts belong to different streams.
Result<> check_same_stream(const std::string& stream, const Cursor& origin, const Cursor& now);

// For each stream of `candidates`, keeps its cursor if that is earlier than the one in `earliest`.
void keep_earliest(Checkpoint& earliest, const Checkpoint& candidates);
// Likewise keeps the furthest of a sink's cursors, each with the identity of its stream.
void keep_furthest(Checkpoint& furthest, const SinkState& state);

}  // namespace penstock::engine
