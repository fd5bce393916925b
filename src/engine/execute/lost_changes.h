#pragma once

#include <optional>

#include "base/batch.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// An update or a delete that the SQL drops must still take its key's earlier row out of the totals.
// Returns `rows`, which are the sink's for `source`, with a delete for each such change.
Result<Batch> with_lost_changes(const LostChanges& lost, const Batch& source,
                                std::optional<Batch> rows);

}  // namespace penstock::engine
