#pragma once

#include <optional>

#include "sql/analyze/trace.h"
#include "sql/expr.h"

namespace penstock::evm {

// The events that a call of evm_log_decode can give. Empty for any other expression, and for an
// ABI that was not fetched.
std::optional<sql::EventTopics> events_decoded_by(const sql::Expr& call);

}  // namespace penstock::evm
