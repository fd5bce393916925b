#pragma once

#include "engine/plan/plan.h"

namespace penstock::engine {

// Stands in for a remote transform: the rows as they would be sent, with NULL in what it adds.
Result<Batch> unanswered(const TransformNode& node, const sql::Inputs& inputs);

}  // namespace penstock::engine
