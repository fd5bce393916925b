#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "base/log.h"
#include "engine/estimate/amounts.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// What a run from the start would take and give until it has caught up.
struct Estimate {
  struct Range {
    std::string source;
    std::int64_t first_block = 0;
    std::int64_t last_block = -1;
    std::int64_t sampled_blocks = 0;
  };

  std::vector<Range> ranges;
  Amounts expected;
  Amounts sampled;
  double reading_seconds = 0;      // Measured, with the transforms.
  double writing_seconds = 0;      // Assumed.
  double seconds = 0;              // Of both, which overlap.
  std::vector<std::string> notes;  // For people: what it leaves out, or is unsure of.
};

// The plan must be read-only. No sink is opened.
Result<Estimate> estimate_run(const Plan& plan, const Log& log, std::stop_token stop);

}  // namespace penstock::engine
