#pragma once

#include <chrono>

#include "engine/plan/plan.h"

namespace penstock::engine {

// Runs one transform for one task. If its rows have proved costly, it cuts each batch into parts
// for the transform's threads, and joins their rows in order.
class Spreader {
 public:
  Result<Batch> run(const TransformNode& node, const sql::Inputs& inputs,
                    sql::EvalContext& context);

 private:
  std::chrono::nanoseconds cost_of_row_{0};  // In the last batch.
};

// Without the inputs that have no row there.
sql::Inputs rows_between(const sql::Inputs& inputs, Position after, Position through);
// At most `parts` runs of consecutive positions, of about equal size.
std::vector<sql::Inputs> cut_inputs(const sql::Inputs& inputs, std::int64_t parts);

}  // namespace penstock::engine
