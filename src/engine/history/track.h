#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "engine/history/receipt.h"
#include "engine/history/rules.h"
#include "engine/plan/plan.h"
#include "engine/plan/pushdown.h"
#include "engine/write/running_sink.h"
#include "lookup/backfill/backfill.h"

namespace penstock::engine {

// One writer of a sink that gets history, as it stood when it had last committed.
struct Recipient {
  std::shared_ptr<WriterSet> sink;
  std::size_t writer = 0;
  WriterStats stats;
  Cursor cursor;
  Receipt receipt;

  WriterQueue& queue() const { return sink->queues()[writer]; }
  bool is_ready() const { return stats.has_begun && !sink->has_failed() && !sink->is_blocked(); }
  // History never passes the live stream, and needs a hash to find itself on that one's fork.
  std::int64_t reach() const {
    return (cursor.anchor.empty() ? cursor.final_through : cursor.through).unit;
  }
};

// The history of one table's keys in one source.
struct Track {
  const Plan& plan;
  const SourceNode& source;
  const TableNode& table;
  ScanFilter range;
  std::vector<RunningSink*> sinks;
  HistorySearch search;

  lookup::Backfill& backfill() const { return *table.table->backfill(); }
  const lookup::Region& paid_to(const Recipient& recipient) const {
    return recipient.receipt.paid.at(backfill().id());
  }

  const HistoryStyle& style_of(const Recipient& recipient) const;

  Result<Recipient> recipient(std::shared_ptr<WriterSet> sink, std::size_t writer) const;
  Result<std::vector<Recipient>> recipients() const;
};

}  // namespace penstock::engine
