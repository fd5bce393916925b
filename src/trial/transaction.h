#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "base/retry.h"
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

// Repeats a step that fails for now, but only a few times, since someone is waiting.
template <class Step>
std::invoke_result_t<Step&> with_some_patience(std::stop_token stop, Step step) {
  constexpr int kMostAttempts = 4;
  Backoff backoff{Log()};
  for (int attempt = 1;; ++attempt) {
    auto result = step();
    if (result || attempt == kMostAttempts) return result;
    TRY(backoff.wait_after(std::move(result).error(), stop));
  }
}

}  // namespace penstock::trial
