#pragma once

// What the service of a `handler` answers, as a test file records it.

#include <map>
#include <string>
#include <vector>

#include "engine/plan/plan.h"
#include "trial/values.h"

namespace penstock::trial {

struct RecordedReply {
  Yaml row;      // A map of some of the columns that are sent. If it is empty, any row.
  Yaml returns;  // A map of the columns that the service sets. It leaves the others as they are.
};

using Replies = std::map<std::string, std::vector<RecordedReply>>;  // By transform.

// Each row gets the first reply that is for it. It fails for a row that has none.
Result<Batch> replay_replies(const Replies& replies, const engine::TransformNode& node,
                             const sql::Inputs& inputs);

// A YAML map for each row.
std::vector<std::string> spelled_replies(const engine::TransformNode& node, const Batch& sent,
                                         const Batch& answered);

}  // namespace penstock::trial
