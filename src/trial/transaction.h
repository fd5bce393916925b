#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "engine/plan/plan.h"

namespace penstock::trial {

// What one source has of a transaction.
struct TransactionRows {
  const engine::SourceNode* source;
  MinedTransaction mined;
  Batch block;  // All rows of its block. It has none while the source waits for confirmations.
  Batch own;
  bool is_narrowed = false;  // The node could give only the rows that the SQL may let through.
};

// Empty if the source's node does not have it.
Result<std::optional<TransactionRows>> read_transaction(const engine::Plan& plan,
                                                        const engine::SourceNode& source,
                                                        const SourceBounds& bounds,
                                                        const std::string& hash,
                                                        std::stop_token stop);

}  // namespace penstock::trial
