#include "sql/nested/gather.h"

#include <algorithm>
#include <functional>
#include <utility>

#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/compute/api_vector.h>
#include <arrow/type.h>
#include <arrow/util/bit_util.h>
#include <fmt/format.h>

namespace penstock::sql::nested {
namespace {

std::int64_t bytes_between(const arrow::ArrayData& data, std::int64_t begin, std::int64_t end) {
  const std::int64_t count = end - begin;
  if (count == 0) return 0;
  switch (data.type->storage_id()) {
    case arrow::Type::STRING:
    case arrow::Type::BINARY: {
      const auto* offsets = data.GetValues<std::int32_t>(1);
      return (count * 4) + offsets[end] - offsets[begin];
    }
    case arrow::Type::LIST:
    case arrow::Type::MAP: {
      const auto* offsets = data.GetValues<std::int32_t>(1);
      return (count * 4) + bytes_between(*data.child_data[0], offsets[begin], offsets[end]);
    }
    case arrow::Type::STRUCT: {
      std::int64_t bytes = 0;
      for (const auto& field : data.child_data) {
        bytes += bytes_between(*field, data.offset + begin, data.offset + end);
      }
      return bytes;
    }
    default:
      // Copying costs an index for each value, however narrow.
      return count * std::max(data.type->byte_width(), 4);
  }
}

Result<> check_growth(const arrow::ArrayData& values, std::span<const std::int32_t> slots) {
  const bool each_at_most_once =
      std::ranges::adjacent_find(slots, std::greater_equal{}) == slots.end();
  if (each_at_most_once) return {};
  std::int64_t bytes = 0;
  for (const std::int32_t slot : slots) {
    if (slot != kNullSlot) bytes += bytes_between(values, slot, slot + 1);
    if (bytes > kMaxBytes) return too_many_bytes();
  }
  return {};
}

std::shared_ptr<arrow::Buffer> validity_of(std::span<const std::int32_t> slots) {
  if (!std::ranges::contains(slots, kNullSlot)) return nullptr;
  std::vector<std::uint8_t> bits((slots.size() + 7) / 8);
  for (std::int64_t i = 0; i < std::ssize(slots); ++i) {
    arrow::bit_util::SetBitTo(bits.data(), i, slots[i] != kNullSlot);
  }
  return arrow::Buffer::FromVector(std::move(bits));
}

}  // namespace

std::unexpected<Error> too_many_bytes() {
  return fail(fmt::format("one batch of a column would take more than {} GiB", kMaxBytes >> 30U),
              "filter the rows first, or repeat smaller values");
}

Result<ArrayPtr> gather(const ArrayPtr& values, std::span<const std::int32_t> slots) {
  const std::int64_t size = std::ssize(slots);
  if (size == 0) return values->Slice(0, 0);
  if (is_untyped_null(values->type()) || values->length() == 0) {
    return to_result(arrow::MakeArrayOfNull(values->type(), size));
  }
  TRY(check_growth(*values->data(), slots));
  const arrow::Int32Array indices(size, arrow::Buffer::Wrap(slots.data(), size),
                                  validity_of(slots));
  return to_result(
      arrow::compute::Take(*values, indices, arrow::compute::TakeOptions::NoBoundsCheck()));
}

Result<Vector> pick(const ArrayPtr& values, Slots slots) {
  if (std::ranges::contains(slots, kNullSlot)) return Vector(TRY(gather(values, slots)));
  return Vector(values, std::make_shared<const Slots>(std::move(slots)));
}

Result<ArrayPtr> materialize(const Vector& vector, std::int64_t size) {
  if (vector.slots()) return gather(vector.array(), *vector.slots());
  if (vector.is_constant() && bytes_between(*vector.array()->data(), 0, 1) * size > kMaxBytes) {
    return too_many_bytes();
  }
  return vector.flatten(size);
}

Vector with_rows_of(const Vector& model, ArrayPtr values) {
  const Vector result(std::move(values), model.slots());
  return model.is_constant() ? result.first_as_constant() : result;
}

Result<ArrayPtr> field_of(const arrow::Array& structs, int index) {
  const auto& typed = static_cast<const arrow::StructArray&>(structs);
  const ArrayPtr& field = typed.field(index);
  if (structs.null_count() == 0 || is_untyped_null(field->type())) return field;
  return to_result(typed.GetFlattenedField(index));
}

Vector with_elements(const Vector& lists, const Type& type, const ArrayPtr& values) {
  const auto data = lists.array()->data()->Copy();
  data->type = type;
  data->child_data = {values->data()};
  return with_rows_of(lists, arrow::MakeArray(data));
}

const ArrayPtr& elements_of(const Vector& lists) {
  return static_cast<const arrow::ListArray&>(*lists.array()).values();
}

ArrayPtr bigint_array(std::vector<std::int64_t> values) {
  const std::int64_t size = std::ssize(values);
  return std::make_shared<arrow::Int64Array>(size, arrow::Buffer::FromVector(std::move(values)));
}

ArrayPtr struct_array(const Type& type, const arrow::ArrayVector& fields,
                      std::shared_ptr<arrow::Buffer> validity) {
  return std::make_shared<arrow::StructArray>(type, fields[0]->length(), fields,
                                              std::move(validity));
}

}  // namespace penstock::sql::nested
