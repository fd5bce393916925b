#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/history/receipt.h"
#include "trial/standing.h"
#include "trial/transaction.h"
#include "trial/trial.h"

namespace penstock::trial {

// A trace as it would have been if one key had since been added to its table, or removed.
struct OtherPast {
  const engine::TableNode* table;
  std::string key;
  bool is_listed = false;  // Today.
  Trace trace;
};

// Says whether a sink has the rows of one trace, and if not, why.
struct Verdict {
  const engine::Plan& plan;
  const TransactionRows& transaction;
  const Standing& standing;
  const Trace& trace;
  // The same trace, with only that history of keys which a writer has had.
  std::function<Result<Trace>(const engine::Regions&)> retrace;
  std::function<const std::vector<OtherPast>&()> other_pasts;
  std::stop_token stop;

  // The rest of a sentence that begins with the sink's label, and then any lines of remarks.
  Result<std::string> find() const;
};

}  // namespace penstock::trial
