#include "sql/exec/vector.h"

#include <arrow/array/array_primitive.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/compute/api_vector.h>

namespace penstock::sql {

Result<Vector> Vector::null(const Type& type) {
  return Vector(TRY(arrow::MakeArrayOfNull(type, 1))).first_as_constant();
}

Vector Vector::first_as_constant() const {
  Vector result(array_->length() == 1 ? array_ : array_->Slice(slot(0), 1));
  result.constant_ = true;
  return result;
}

const Type& Vector::type() const { return array_->type(); }

bool Vector::is_null(std::int64_t row) const { return array_->IsNull(slot(row)); }

Result<ArrayPtr> Vector::flatten(std::int64_t size) const {
  if (!slots_ && array_->length() == size) return array_;
  if (!slots_ && !constant_) return array_->Slice(0, size);
  if (is_untyped_null(type())) return to_result(arrow::MakeArrayOfNull(type(), size));
  const std::vector<std::int32_t> zeros(constant_ ? size : 0);
  const arrow::Int32Array indices(size, arrow::Buffer::Wrap(constant_ ? zeros : *slots_));
  return to_result(
      arrow::compute::Take(*array_, indices, arrow::compute::TakeOptions::NoBoundsCheck()));
}

WideInteger WideInteger::from(std::int64_t value) {
  const std::uint64_t extension = value < 0 ? ~std::uint64_t{0} : 0;
  return {value < 0, {{static_cast<std::uint64_t>(value), extension, extension, extension}}};
}

RawReader::RawReader(const Vector& vector)
    : signed_wide_(is_int256(*vector.type())),
      slots_(vector.slots() ? vector.slots()->data() : nullptr),
      offset_(vector.array()->offset()),
      stride_(vector.is_constant() ? 0 : 1) {
  const arrow::ArrayData& data = *vector.array()->data();
  if (data.MayHaveNulls()) validity_ = data.GetValues<std::uint8_t>(0, 0);
  if (data.buffers.size() > 1) values_ = data.GetValues<std::uint8_t>(1, 0);
  if (data.buffers.size() > 2) characters_ = data.GetValues<char>(2, 0);
}

}  // namespace penstock::sql
