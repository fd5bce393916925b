#pragma once

#include <array>
#include <bit>
#include <compare>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>

namespace penstock {

// An unsigned 256-bit number; also the two's complement bits of a signed one.
struct Uint256 {
  static constexpr std::size_t kBytes = 32;

  std::array<std::uint64_t, 4> limbs{};  // Least significant first.

  static Uint256 from_big_endian(std::span<const std::uint8_t, kBytes> bytes) {
    std::array<std::uint64_t, 4> words{};
    std::memcpy(words.data(), bytes.data(), kBytes);
    return {{std::byteswap(words[3]), std::byteswap(words[2]), std::byteswap(words[1]),
             std::byteswap(words[0])}};
  }
  // Empty unless `digits` is only decimal digits and fits.
  static std::optional<Uint256> from_decimal(std::string_view digits);
  // The same for hex digits, without a prefix.
  static std::optional<Uint256> from_hex(std::string_view digits);

  std::array<std::uint8_t, kBytes> to_big_endian() const;
  std::string to_decimal() const;
  // Reads the bits as two's complement.
  std::string to_signed_decimal() const;

  bool is_zero() const { return *this == Uint256{}; }
  bool sign_bit() const { return (limbs[3] >> 63U) != 0; }
  Uint256 negated() const {
    Uint256 result;
    bool carry = true;
    for (std::size_t i = 0; i < limbs.size(); ++i)
      carry = __builtin_add_overflow(~limbs[i], std::uint64_t{carry}, &result.limbs[i]);
    return result;
  }
  // Divides in place and returns the remainder.
  std::uint64_t divide_by(std::uint64_t divisor);
  // Sets this to this * factor + addend. False on overflow.
  bool multiply_add(std::uint64_t factor, std::uint64_t addend);

  // These two wrap around.
  Uint256 operator+(const Uint256& other) const;
  Uint256 operator-(const Uint256& other) const { return *this + other.negated(); }

  bool operator==(const Uint256&) const = default;
  std::strong_ordering operator<=>(const Uint256& other) const;
};

// The column types of 256-bit integers: Arrow extension types over 32 big-endian bytes, as the EVM
// has them. Their arrays are arrow::ExtensionArray, with a FixedSizeBinaryArray as storage.
const std::shared_ptr<arrow::DataType>& uint256_type();
const std::shared_ptr<arrow::DataType>& int256_type();
bool is_uint256(const arrow::DataType& type);
bool is_int256(const arrow::DataType& type);

// Turbo has had two kinds of 256-bit number, which hold the same values but divide differently.
// is_uint256 and is_int256 are true of every kind.
enum class WideDivision : std::uint8_t {
  kFractional,  // Dataset columns: the two types above.
  kTruncating,  // What to_u256 and to_i256 give.
  kUnsettled,   // Computed from both kinds.
};

std::shared_ptr<arrow::DataType> wide_type(bool is_signed, WideDivision division);
// Empty unless the type is a 256-bit integer.
std::optional<WideDivision> wide_division(const arrow::DataType& type);

// The bits at `row` of an array of either type.
Uint256 wide_value(const arrow::Array& array, std::int64_t row);

}  // namespace penstock
