#pragma once

// Deletes that hold a row's key and nothing else, such as Kafka's tombstones.

#include <string>
#include <vector>

#include "base/error.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// Fails if such a delete could miss its row in a sink that reads `node` and has that key.
Result<> check_key_deletes(const Plan& plan, const std::string& node,
                           const std::vector<std::string>& key);

}  // namespace penstock::engine
