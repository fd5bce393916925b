#pragma once

#include <functional>

#include "base/environment.h"
#include "base/error.h"
#include "ops/lifecycle/pipeline_folder.h"

namespace penstock::ops::lifecycle {

// Says what the definition lacks in this process, such as a secret.
using CheckDefinition = std::function<Result<>(const Definition&, bool clear_state)>;

// Whether a rebuild has swapped in tables for the definition, which has not run since.
using IsSwappedIn = std::function<bool(const Definition&)>;

// Starts `penstock supervise NAME` in the background. It holds the lock when this returns.
Result<> start_supervisor(const PipelineFolder& place, const Environment& environment);

// Tells the supervisor, if there is one, that there is a new order.
void wake_supervisor(const PipelineFolder& place);

// The supervisor itself: carries out orders, runs the worker and keeps its log. It stays through a
// pause or an error, as the only keeper of the variables with which the pipeline was applied.
Result<> supervise(const PipelineFolder& place, const Environment& environment,
                   const CheckDefinition& check, const IsSwappedIn& is_swapped_in);

}  // namespace penstock::ops::lifecycle
