#pragma once

#include <stop_token>
#include <string>

#include "engine/plan/plan.h"
#include "trial/recording.h"

namespace penstock::trial {

struct Explanation {
  std::string text;
  bool is_complete = true;  // Otherwise the text says what could not be found out.
  Recording recording;
};

// Follows each row of a transaction through a read-only plan, with the tables' keys and the sinks'
// positions as they are stored. `hash` is in lower case.
Result<Explanation> explain_transaction(const engine::Plan& plan, const std::string& hash,
                                        std::stop_token stop);

}  // namespace penstock::trial
