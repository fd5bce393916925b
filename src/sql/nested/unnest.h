#pragma once

#include <vector>

#include "base/batch.h"
#include "base/error.h"
#include "sql/function.h"

namespace penstock::sql::nested {

// Repeats each selected row once for each element of its longest list; the call's arguments are the
// lists. The result has the batch's columns, of which only the `wanted` ones hold values, and then
// a column of elements for each list.
Result<Batch> unnest_rows(const Invocation& call, const std::vector<bool>& wanted);

}  // namespace penstock::sql::nested
