#pragma once

// Deletes that hold a row's key and nothing else, such as Kafka's tombstones.

#include <string>
#include <vector>

#include "base/error.h"
#include "engine/plan.h"

namespace penstock::engine {

// A source may also derive from this.
class KeyDeleter {
 public:
  virtual ~KeyDeleter() = default;

  // The columns that are NULL in such a delete. None if it sends none.
  virtual std::vector<std::string> columns_left_out() const = 0;
};

// Fails if such a delete could miss its row in a sink that reads `node` and has that key.
Result<> check_key_deletes(const Plan& plan, const std::string& node,
                           const std::vector<std::string>& key);

}  // namespace penstock::engine
