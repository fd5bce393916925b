#include "sql/exec/writer.h"

#include <limits>

#include <arrow/array/data.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/type_traits.h>

namespace penstock::sql {

RawWriter::RawWriter(Type type, std::int64_t size, std::size_t value_bytes)
    : values_(value_bytes), type_(std::move(type)), validity_((size + 7) / 8, 0xff) {}

Result<Vector> RawWriter::finish() {
  if (std::cmp_greater(characters_.size(), std::numeric_limits<std::int32_t>::max())) {
    return fail("one batch of a column holds more than 2 GiB of text");
  }
  arrow::BufferVector buffers{
      null_count_ > 0 ? arrow::Buffer::FromVector(std::move(validity_)) : nullptr,
      arrow::Buffer::FromVector(std::move(values_))};
  if (arrow::is_binary_like(type_->storage_id())) {
    buffers.push_back(arrow::Buffer::FromString(std::move(characters_)));
  }
  return Vector(
      arrow::MakeArray(arrow::ArrayData::Make(type_, row_, std::move(buffers), null_count_)));
}

}  // namespace penstock::sql
