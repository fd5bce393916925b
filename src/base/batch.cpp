#include "base/batch.h"

#include <algorithm>

#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>
#include <arrow/compute/api_vector.h>
#include <arrow/datum.h>
#include <arrow/util/byte_size.h>

namespace penstock {

Batch Batch::slice(std::int64_t offset, std::int64_t length) const {
  const auto first = positions.begin() + offset;
  return {stream, rows->Slice(offset, length), {first, first + length}};
}

Result<Batch> Batch::take(std::span<const std::int32_t> chosen) const {
  const auto count = static_cast<std::int64_t>(chosen.size());
  const auto indices =
      std::make_shared<arrow::Int32Array>(count, arrow::Buffer::Wrap(chosen.data(), count));
  Batch taken{stream, TRY(arrow::compute::Take(rows, indices)).record_batch()};
  taken.positions.reserve(chosen.size());
  for (const std::int32_t row : chosen) taken.positions.push_back(positions[row]);
  return taken;
}

std::int64_t Batch::count_through(Position position) const {
  return std::ranges::upper_bound(positions, position) - positions.begin();
}

std::size_t Batch::bytes() const {
  const std::int64_t columns =
      arrow::util::ReferencedBufferSize(*rows).ValueOr(arrow::util::TotalBufferSize(*rows));
  return static_cast<std::size_t>(columns) + (positions.size() * sizeof(Position));
}

}  // namespace penstock
