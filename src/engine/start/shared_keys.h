#pragma once

#include <span>

#include "engine/start/preflight.h"

namespace penstock::engine {

// A sink's undo puts back the row that it found, which may be another sink's orphan. So this fails
// if the sink and another, of any pipeline, may write one key of a table while a row of either can
// be orphaned. `all` are the plan's sinks.
Result<> check_keys_are_not_shared(const Plan& plan, const BoundsBySource& all_bounds,
                                   const CheckedSink& sink, std::span<const CheckedSink> all);

}  // namespace penstock::engine
