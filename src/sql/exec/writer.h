#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "sql/exec/vector.h"

namespace penstock::sql {

// The part of Writer that is the same for all types.
class RawWriter {
 public:
  // Call once, after every row is written.
  Result<Vector> finish();

 protected:
  RawWriter(Type type, std::int64_t size, std::size_t value_bytes);

  void mark_null() {
    validity_[row_ >> 3] &= ~(1U << (row_ & 7));
    ++null_count_;
  }

  std::int64_t row_ = 0;
  std::vector<std::uint8_t> values_;  // For text, the offsets.
  std::string characters_;

 private:
  Type type_;
  std::vector<std::uint8_t> validity_;
  std::int64_t null_count_ = 0;
};

// Builds a vector of `size` rows, in order. T is as for Reader.
template <class T>
class Writer : public RawWriter {
 public:
  Writer(Type type, std::int64_t size) : RawWriter(std::move(type), size, bytes_for(size)) {}

  void append(T value) {
    if constexpr (kText) {
      characters_.append(value);
      end_text();
    } else if constexpr (std::is_same_v<T, bool>) {
      values_[row_ >> 3] |= static_cast<unsigned>(value) << (row_ & 7);
      ++row_;
    } else if constexpr (std::is_same_v<T, WideInteger>) {
      store(row_++, value.bits.to_big_endian());
    } else {
      store(row_++, value);
    }
  }

  void append_null() {
    mark_null();
    append(T{});
  }

  // Builds a text value in place: append to text(), then call end_text().
  std::string& text() { return characters_; }
  void end_text() { store(++row_, static_cast<std::int32_t>(characters_.size())); }

 private:
  static constexpr bool kText = std::is_same_v<T, std::string_view>;

  static std::size_t bytes_for(std::size_t size) {
    if (kText) return (size + 1) * sizeof(std::int32_t);
    if (std::is_same_v<T, bool>) return (size + 7) / 8;
    return size * (std::is_same_v<T, WideInteger> ? Uint256::kBytes : sizeof(T));
  }

  template <class Stored>
  void store(std::size_t index, const Stored& value) {
    std::memcpy(values_.data() + (index * sizeof value), &value, sizeof value);
  }
};

template <class T>
Result<Vector> make_constant(Type type, T value) {
  Writer<T> writer(std::move(type), 1);
  writer.append(value);
  return TRY(writer.finish()).first_as_constant();
}

}  // namespace penstock::sql
