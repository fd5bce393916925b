#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <stop_token>
#include <variant>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/batch.h"
#include "base/error.h"
#include "evm/chain/block.h"
#include "evm/chain/chain.h"
#include "evm/datasets/table.h"

namespace penstock::evm {

struct FollowPlan {
  Table table;
  ChainCursor after;
  std::int64_t first_block = 0;
  std::int64_t last_block = std::numeric_limits<std::int64_t>::max();
  // At `last_block`, return. Otherwise stay until that block is final, to report forks below it.
  bool ends = false;
  std::int64_t confirmations = 0;  // Counts only if the chain's own are fewer.
  bool is_only_final = false;
  Priority priority = Priority::kLive;
};

// All rows of some whole blocks.
struct Segment {
  std::shared_ptr<arrow::RecordBatch> rows;  // Null if there are none.
  std::vector<Position> positions;
  std::vector<ChainCursor> blocks_with_rows;
  ChainCursor through;
  bool caught_up = false;
};

// Everything after `surviving` is orphaned.
struct Fork {
  ChainCursor surviving;
};

using ChainEvent = std::variant<Segment, Fork>;
using EventHandler = std::function<Result<>(ChainEvent)>;

// Reads history, then follows the head, passing events to `handle` in order. Returns when nothing
// more can happen within the plan. After a passing fault, follow again from the last event.
Result<> follow(Chain& chain, const FollowPlan& plan, const EventHandler& handle,
                std::stop_token stop);

}  // namespace penstock::evm
