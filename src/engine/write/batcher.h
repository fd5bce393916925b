#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "connector/message.h"
#include "connector/sink.h"
#include "engine/history/receipt.h"

namespace penstock::engine {

// The rows of each in turn. There is at least one, and all are of one stream.
Result<Batch> joined(std::vector<Batch> parts);

// Gathers one writer's rows into commits, each of which ends at a cursor.
class Batcher {
 public:
  Batcher(Batching limits, Checkpoint committed)
      : limits_(limits), open_{.previous = committed, .checkpoint = std::move(committed)} {}

  // Takes the rows (if any) that `progress` covers. Returns the commits that are now due. One has
  // more than `max_rows` only where no resume point divides them.
  std::vector<Commit> add(const std::optional<Rows>& rows, const Progress& progress,
                          const Serials& serials = {});
  // Drops the orphaned rows that are still waiting, and returns a commit that undoes the rest.
  Commit rewind(const Rewind& rewind);

  // Whether rows, or a newer position, are waiting.
  bool has_work() const { return has_work_; }
  bool has_enough() const { return rows_ >= limits_.enough_rows.value_or(INT64_MAX); }
  Commit flush();

 private:
  void append(const Batch& batch, const Cursor& through);

  Batching limits_;
  Commit open_;
  std::int64_t rows_ = 0;
  std::size_t bytes_ = 0;
  bool has_work_ = false;
};

}  // namespace penstock::engine
