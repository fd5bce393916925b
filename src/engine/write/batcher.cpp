#include "engine/write/batcher.h"

#include <algorithm>
#include <span>
#include <utility>

namespace penstock::engine {

namespace {

// It was read when the sink was opened, so it is not damaged.
std::string history_after(const Cursor& cursor, const Serials& serials) {
  if (cursor.history.empty() || serials.empty()) return cursor.history;
  Receipt receipt = Receipt::of(cursor).value();
  receipt.follow(cursor.through.unit, serials);
  return receipt.text();
}

Cursor with_history(Cursor cursor, std::string history) {
  cursor.history = std::move(history);
  return cursor;
}

}  // namespace

Result<Batch> joined(std::vector<Batch> parts) {
  if (parts.size() == 1) return std::move(parts.front());
  Batch whole{parts.front().stream};
  arrow::RecordBatchVector rows;
  for (Batch& part : parts) {
    rows.push_back(std::move(part.rows));
    whole.positions.append_range(part.positions);
  }
  whole.rows = TRY(arrow::ConcatenateRecordBatches(rows));
  return whole;
}

std::vector<Commit> Batcher::add(const std::optional<Rows>& rows, const Progress& progress,
                                 const Serials& serials) {
  const Cursor& before = open_.checkpoint[progress.stream];
  const std::string history =
      before.through < progress.cursor.through ? history_after(before, serials) : before.history;
  const Cursor end = with_history(progress.cursor, history);
  std::vector<Commit> due;
  if (rows) {
    const Batch& batch = rows->batch;
    const std::span<const Cursor> points =
        rows->resume_points ? *rows->resume_points : std::span<const Cursor>();
    const auto rows_through = [&](const Cursor& point) {
      return batch.count_through(point.through);
    };
    // The first resume point that covers more than `count` rows.
    const auto beyond = [&](std::int64_t count) {
      return std::ranges::upper_bound(points, count, {}, rows_through);
    };

    std::int64_t taken = 0;
    while (rows_ + batch.size() - taken > limits_.max_rows) {
      auto cut = beyond(taken + limits_.max_rows - rows_);
      if (cut != beyond(taken)) {
        --cut;
      } else if (rows_ > 0) {
        due.push_back(flush());
        continue;
      } else if (cut == points.end() || rows_through(*cut) == batch.size()) {
        break;
      }
      append(batch.slice(taken, rows_through(*cut) - taken), with_history(*cut, history));
      taken = rows_through(*cut);
      due.push_back(flush());
    }
    append(batch.slice(taken, batch.size() - taken), end);
  } else if (Cursor& cursor = open_.checkpoint[progress.stream]; cursor != end) {
    cursor = end;
    has_work_ = true;
  }

  const bool full = rows_ >= limits_.max_rows || bytes_ >= limits_.max_bytes;
  if (has_work_ && (full || (progress.caught_up && limits_.flush_when_caught_up))) {
    due.push_back(flush());
  }
  return due;
}

Commit Batcher::rewind(const Rewind& rewind) {
  for (Batch& batch : open_.batches) {
    if (batch.stream == rewind.stream) {
      batch = batch.slice(0, batch.count_through(rewind.cursor.through));
    }
  }
  std::erase_if(open_.batches, [](const Batch& batch) { return batch.size() == 0; });
  Cursor& cursor = open_.checkpoint[rewind.stream];
  cursor = with_history(rewind.cursor, cursor.history);
  open_.rewind = {rewind.stream, cursor};
  return flush();
}

Commit Batcher::flush() {
  rows_ = 0;
  bytes_ = 0;
  has_work_ = false;
  return std::exchange(open_, {.previous = open_.checkpoint, .checkpoint = open_.checkpoint});
}

void Batcher::append(const Batch& batch, const Cursor& through) {
  open_.checkpoint[batch.stream] = through;
  has_work_ = true;
  if (batch.size() == 0) return;
  rows_ += batch.size();
  bytes_ += batch.bytes();
  open_.batches.push_back(batch);
}

}  // namespace penstock::engine
