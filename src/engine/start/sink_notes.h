#pragma once

// Makes the notes that a sink stores with its position.

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "connector/notes.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

using BoundsBySource = std::map<std::string, SourceBounds, std::less<>>;

// After the sink's `check`.
Notes notes_of(const Plan& plan, const SinkNode& sink, const BoundsBySource& all_bounds);
// See Sink::state_id.
Result<std::optional<std::string>> state_id_of(const Plan& plan, std::stop_token stop);
std::optional<std::int64_t> last_unit_in(const Notes& notes, const std::string& source);
// The last unit that a stored sink is to read of a stream, in which it stands at `cursor`.
std::int64_t end_of_stream(const SinkState& state, const std::string& stream, const Cursor& cursor);

// Whether the run can give the sink a row that is not final.
bool may_get_orphans(const Plan& plan, const SinkNode& sink, const BoundsBySource& all_bounds);
// After the sink's `check`: a volatile function or transform in its key, if there is one.
std::optional<std::string> volatile_call_in_key(const SinkNode& sink);

}  // namespace penstock::engine
