#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>

#include "engine/history/receipt.h"
#include "engine/plan/plan.h"
#include "lookup/backfill/backfill.h"
#include "trial/keys.h"

namespace penstock::trial {

// Reads a table's keys where they are kept, as they count for the rows of one block.
struct StoredKeys {
  const engine::TableNode& node;
  bool exists = false;
  std::int64_t block = 0;
  std::optional<lookup::CheckedSource> history;  // If the table has one in that block's source.
  // If set, a key's history counts only as far as a writer has had it.
  std::optional<engine::Regions> paid;
  std::stop_token stop;

  Result<KeyEntries> operator()(lookup::Keys keys) const;
};

}  // namespace penstock::trial
