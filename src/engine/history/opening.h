#pragma once

// Brings the sinks' receipts in line with the tables that have `backfill: true`, at a start.

#include <span>
#include <stop_token>

#include "base/log.h"
#include "engine/start/preflight.h"
#include "engine/write/running_sink.h"

namespace penstock::engine {

// Fails, before anything is written, if history could double or overwrite the sink's rows.
Result<> check_history(const Plan& plan, const CheckedSink& sink, bool clear_state);

struct HistoryStart {
  const Plan& plan;
  const BoundsBySource& all_bounds;
  const Checkpoint& origin;  // Of the pipeline.
  std::span<const CheckedSink> checked;
  bool clear_state = false;
};

// Once the sinks are open and have their cursors: takes over the tables' backfills, and stores each
// sink's receipts.
Result<> open_history(const HistoryStart& start, std::span<ActiveSink> sinks, const Log& log,
                      std::stop_token stop);

}  // namespace penstock::engine
