#pragma once

// Reading and writing numbers whose type is known only at run time, so that one loop serves every
// combination of types.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>
#include <gmpxx.h>

#include "sql/exec/vector.h"
#include "sql/exec/writer.h"
#include "sql/numbers/exact.h"

namespace penstock::sql::numbers {

// Holds every integer of up to 64 bits, signed or not.
using Int128 = __int128;

class NumberReader : public RawReader {
 public:
  explicit NumberReader(const Vector& vector);

  int scale() const { return scale_; }

  // Of integers and booleans.
  Int128 integer(std::int64_t row) const {
    if (id_ == arrow::Type::INT64) return load<std::int64_t>(row);
    return other_integer(row);
  }
  // Of integers and 256-bit integers.
  WideInteger wide(std::int64_t row) const;
  // Of any number; rounded if need be.
  double real(std::int64_t row) const {
    return id_ == arrow::Type::DOUBLE ? load<double>(row) : other_real(row);
  }
  // Of any number that is not floating. The value is at scale().
  void exact(std::int64_t row, mpz_class& value) const;
  // Of any number, as CAST writes it.
  void append_text(std::string& out, std::int64_t row) const;
  // Of text and wide decimals.
  std::string_view text(std::int64_t row) const;

 private:
  template <class T>
  T load(std::int64_t row) const {
    T value;
    std::memcpy(&value, values_ + (at(row) * sizeof value), sizeof value);
    return value;
  }
  Int128 other_integer(std::int64_t row) const;
  double other_real(std::int64_t row) const;

  arrow::Type::type
      id_;  // Of the storage: wide decimals are STRING, and 256 bits FIXED_SIZE_BINARY.
  int scale_;
};

// Reads numbers that are not floating at a scale of the caller's choice.
class ScaledReader {
 public:
  ScaledReader(const Vector& vector, int scale, Rounding rounding = Rounding::kHalfAway);

  bool is_null(std::int64_t row) const { return reader_.is_null(row); }
  // Valid until the next call.
  const mpz_class& operator[](std::int64_t row);

 private:
  NumberReader reader_;
  Rescaler rescale_;
  bool constant_;
  bool loaded_ = false;
  mpz_class value_;
};

// A method that returns false has written nothing, because the value does not fit the type.
class NumberWriter : public RawWriter {
 public:
  NumberWriter(const Type& type, std::int64_t size);

  void append_null();
  // For integer types.
  bool append_integer(Int128 value) {
    if (value < least_ || value > most_) return false;
    append_low_bits(value);
    return true;
  }
  void append_low_bits(Int128 value) {
    if (width_ == sizeof(std::int64_t)) {
      store(&value, sizeof(std::int64_t));
    } else {
      store(&value, width_);
    }
  }
  // For floating types.
  void append_real(double value);
  // For any type that is not floating. The value is at the type's scale.
  bool append_exact(const mpz_class& value);

 private:
  void store(const void* bytes, std::size_t width) {
    std::memcpy(values_.data() + (row_++ * width), bytes, width);
  }
  void end_text();

  arrow::Type::type id_;  // As in NumberReader.
  std::size_t width_;
  int scale_;
  Int128 least_ = 0;  // The range of an integer type.
  Int128 most_ = 0;
  mpz_class exact_least_;  // The range of any other exact type.
  mpz_class exact_most_;
};

}  // namespace penstock::sql::numbers
