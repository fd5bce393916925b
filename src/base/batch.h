#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/record_batch.h>

#include "base/error.h"

namespace penstock {

// The column that says whether a row is an insert ("i"), an update ("u") or a delete ("d").
inline constexpr std::string_view kOperationColumn = "_gs_op";

// A row's place in its source. On a chain the unit is the block and the index is the log's; other
// sources use file and line, or offset.
struct Position {
  std::int64_t unit = -1;
  std::int64_t index = std::numeric_limits<std::int64_t>::max();

  // The position after every row of `unit`. The default position is before all rows.
  static constexpr Position end_of(std::int64_t unit) { return {.unit = unit}; }

  auto operator<=>(const Position&) const = default;
};

// Rows of one stream (a source, or one partition of it), in order of position. Several rows may
// share a position.
struct Batch {
  std::string stream;
  std::shared_ptr<arrow::RecordBatch> rows;
  std::vector<Position> positions;  // One for each row.

  std::int64_t size() const { return static_cast<std::int64_t>(positions.size()); }
  // Shares the columns' memory.
  Batch slice(std::int64_t offset, std::int64_t length) const;
  // Copies the chosen rows.
  Result<Batch> take(std::span<const std::int32_t> chosen) const;
  // How many rows are at or before `position`.
  std::int64_t count_through(Position position) const;
  // The memory that these rows use; for a slice, its share.
  std::size_t bytes() const;
};

}  // namespace penstock
