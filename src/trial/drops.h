#pragma once

// Says in words why SQL dropped a row.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "sql/exec/context.h"
#include "sql/expr.h"
#include "trial/keys.h"

namespace penstock::trial {

using KeysByTable = std::map<std::string, TrialKeys, std::less<>>;

// A condition that a row did not meet, and the values that made it so.
struct Unmet {
  std::string condition;
  std::vector<std::string> facts;

  bool operator==(const Unmet&) const = default;
};

// Any one of them, had it been met, would have let the row go on.
using Drop = std::vector<Unmet>;

// `cause` is as a sql::Watcher gets it.
Result<Drop> find_drop(const sql::Expr& cause, const Batch& batch, std::int32_t row,
                       const KeysByTable& keys, sql::EvalContext& context);

}  // namespace penstock::trial
