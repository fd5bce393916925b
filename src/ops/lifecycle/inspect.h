#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "ops/lifecycle/log_file.h"
#include "ops/lifecycle/pipeline_folder.h"

namespace penstock::ops::lifecycle {

struct Inspection {
  std::vector<std::string> nodes;  // Empty for all.
  std::optional<std::size_t> limit;
};

// Prints sampled rows as {"node": ..., "row": {...}}, through restarts, until the pipeline ends.
Result<> inspect(const PipelineFolder& place, const Inspection& inspection, const Print& print);

}  // namespace penstock::ops::lifecycle
