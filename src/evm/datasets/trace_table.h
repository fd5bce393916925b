#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/batch.h"
#include "base/error.h"
#include "evm/traces/movements.h"

namespace penstock::evm {

// A table whose rows come from what transactions did.
struct TraceTable {
  enum class Rows : std::uint8_t { kFrames, kMovements };

  // Some of its rows. It names senders or recipients, or else anyone will do.
  struct Want {
    Kinds kinds = Kinds::all();  // Of movements.
    std::set<std::string> senders;
    std::set<std::string> recipients;
    BlockSpan blocks{0, std::numeric_limits<std::int64_t>::max()};
  };

  Rows rows = Rows::kFrames;
  std::vector<Want> wants{Want{}};

  Kinds kinds_within(BlockSpan blocks) const;
};

std::shared_ptr<arrow::Schema> schema_of(const TraceTable& table);

// The batches have no stream.
Result<Batch> frame_rows(std::span<const FullBlock> blocks);
Result<Batch> movement_rows(std::span<const Movement> movements);

}  // namespace penstock::evm
