#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "connector/observed_source.h"
#include "ops/lifecycle/pipeline_folder.h"

namespace penstock::ops::lifecycle {

struct NodeStatus {
  std::string name;
  std::string role;
  std::int64_t rows = 0;
  std::int64_t commits = 0;
  std::string progress;  // In words.
};

// How a background pipeline stands, by its files, its lock and its worker's own word.
struct PipelineStatus {
  std::string name;
  DesiredState order;
  Report report;
  State state = State::kStopped;
  std::string cause;
  bool clears_state = false;  // It has yet to start over.
  std::string status_json;    // The worker's; empty, like `nodes`, if none answers.
  std::vector<NodeStatus> nodes;
  std::vector<CallTally> calls;

  bool is_active() const {
    return state == State::kStarting || state == State::kRunning || state == State::kDegraded;
  }
};

Result<PipelineStatus> status_of(const PipelineFolder& place);
// One whose files cannot be read stands as an error.
Result<std::vector<PipelineStatus>> all_statuses(const Environment& environment);

std::string list_text(const std::vector<PipelineStatus>& statuses, bool as_json);
// With the definition, whose addresses are masked.
std::string details_text(const PipelineStatus& status, bool as_json);

}  // namespace penstock::ops::lifecycle
