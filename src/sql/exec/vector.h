#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "base/wide/wide_int.h"
#include "sql/types.h"

namespace penstock::sql {

using ArrayPtr = std::shared_ptr<arrow::Array>;
using RowNumbers = std::shared_ptr<const std::vector<std::int32_t>>;

// An expression's value for each selected row. Rows count from 0 within the selection, and each
// maps to a slot of an Arrow array, so neither constants nor selected columns are copied.
class Vector {
 public:
  Vector() = default;
  // Row i is at slot i, or at slots[i] if those are given.
  explicit Vector(ArrayPtr array, RowNumbers slots = nullptr)
      : array_(std::move(array)), slots_(std::move(slots)) {}
  static Result<Vector> null(const Type& type);

  // The first row's value, for every row.
  Vector first_as_constant() const;

  bool is_constant() const { return constant_; }
  const ArrayPtr& array() const { return array_; }
  const RowNumbers& slots() const { return slots_; }
  const Type& type() const;

  std::int64_t slot(std::int64_t row) const {
    if (slots_) return (*slots_)[row];
    return constant_ ? 0 : row;
  }
  bool is_null(std::int64_t row) const;

  // An array with one slot for each of `size` rows, as Arrow's kernels need.
  Result<ArrayPtr> flatten(std::int64_t size) const;

 private:
  ArrayPtr array_;
  RowNumbers slots_;
  bool constant_ = false;
};

// A value of either 256-bit type, ordered as a number.
struct WideInteger {
  bool negative = false;
  Uint256 bits;  // Two's complement if negative.

  static WideInteger from(std::int64_t value);
  std::string to_decimal() const { return negative ? bits.to_signed_decimal() : bits.to_decimal(); }

  bool operator==(const WideInteger&) const = default;
  std::strong_ordering operator<=>(const WideInteger& other) const {
    return negative == other.negative ? bits <=> other.bits : other.negative <=> negative;
  }
};

// The part of Reader that is the same for all types.
class RawReader {
 public:
  explicit RawReader(const Vector& vector);

  bool is_null(std::int64_t row) const { return validity_ != nullptr && !bit(validity_, at(row)); }

 protected:
  static bool bit(const std::uint8_t* bits, std::int64_t index) {
    return ((bits[index >> 3] >> (index & 7)) & 1) != 0;
  }
  std::int64_t at(std::int64_t row) const {
    return offset_ + (slots_ != nullptr ? slots_[row] : row * stride_);
  }

  const std::uint8_t* values_ = nullptr;
  const char* characters_ = nullptr;
  bool signed_wide_ = false;

 private:
  const std::uint8_t* validity_ = nullptr;
  const std::int32_t* slots_ = nullptr;
  std::int64_t offset_ = 0;
  std::int64_t stride_ = 1;
};

// Reads a vector, which must outlive it. T matches the vector's type: bool, std::string_view (text
// or binary), WideInteger or a fixed-width number.
template <class T>
class Reader : public RawReader {
 public:
  using RawReader::RawReader;

  T operator[](std::int64_t row) const {
    const std::int64_t index = at(row);
    if constexpr (std::is_same_v<T, bool>) {
      return bit(values_, index);
    } else if constexpr (std::is_same_v<T, std::string_view>) {
      const auto* offsets = reinterpret_cast<const std::int32_t*>(values_) + index;
      return {characters_ + offsets[0], static_cast<std::size_t>(offsets[1] - offsets[0])};
    } else if constexpr (std::is_same_v<T, WideInteger>) {
      const auto bits = Uint256::from_big_endian(std::span<const std::uint8_t, Uint256::kBytes>(
          values_ + (index * Uint256::kBytes), Uint256::kBytes));
      return {signed_wide_ && bits.sign_bit(), bits};
    } else {
      return reinterpret_cast<const T*>(values_)[index];
    }
  }
};

}  // namespace penstock::sql
