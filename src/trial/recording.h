#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "trial/trial.h"

namespace penstock::trial {

// All that a transaction's way through a pipeline depended on.
struct Recording {
  std::vector<Trace> traces;
  std::set<std::string> reads;  // As record_read writes them.
};

// What to append to a test file, so that it has the recording as a case that passes. `text` is the
// file so far, and empty if there is none.
Result<std::string> case_to_append(const engine::Plan& plan, const Recording& recording,
                                   const std::string& name, std::string_view text);

}  // namespace penstock::trial
