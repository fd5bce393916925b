#pragma once

// Copies and views of values by their place, for every type.

#include <cstdint>
#include <span>
#include <vector>

#include "base/error.h"
#include "sql/exec/vector.h"

namespace penstock::sql::nested {

// What one batch of one column may grow to.
inline constexpr std::int64_t kMaxElements = 10'000'000;
inline constexpr std::int64_t kMaxBytes = std::int64_t{1} << 30U;

// Places in an array. kNullSlot stands for NULL.
using Slots = std::vector<std::int32_t>;
inline constexpr std::int32_t kNullSlot = -1;

std::unexpected<Error> too_many_bytes();

Result<ArrayPtr> gather(const ArrayPtr& values, std::span<const std::int32_t> slots);
// As gather, but without a copy unless a slot is kNullSlot.
Result<Vector> pick(const ArrayPtr& values, Slots slots);
// As Vector::flatten, but refuses to repeat values beyond kMaxBytes.
Result<ArrayPtr> materialize(const Vector& vector, std::int64_t size);

// `values` has a slot for each of the array's under `model`; rows map to them in the same way.
Vector with_rows_of(const Vector& model, ArrayPtr values);
// One field of an array of structs, NULL where the struct is. Copies no values.
Result<ArrayPtr> field_of(const arrow::Array& structs, int index);
// The same lists or maps, as `type`, over other values with the same slots.
Vector with_elements(const Vector& lists, const Type& type, const ArrayPtr& values);
// The array under a vector of lists or maps that holds their elements.
const ArrayPtr& elements_of(const Vector& lists);

ArrayPtr bigint_array(std::vector<std::int64_t> values);
// `validity` is a bitmap, or null if no struct is NULL.
ArrayPtr struct_array(const Type& type, const arrow::ArrayVector& fields,
                      std::shared_ptr<arrow::Buffer> validity = nullptr);

}  // namespace penstock::sql::nested
