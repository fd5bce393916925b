#pragma once

// Text, 16 characters at a time, for inner loops. These vectors need only the baseline instructions
// of x86-64 and ARM.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace penstock::lanes {

static_assert(std::endian::native == std::endian::little);

using Characters = std::uint8_t __attribute__((vector_size(16)));
using Pairs = std::uint16_t __attribute__((vector_size(16)));
using Halves = std::uint64_t __attribute__((vector_size(16)));
using Signed = std::int8_t __attribute__((vector_size(16)));
using Bytes = std::uint8_t __attribute__((vector_size(8)));

inline constexpr std::size_t kWidth = sizeof(Characters);
inline constexpr std::uint8_t kLowerCaseBit = 0x20;  // Decimal digits have it already.
inline constexpr Characters kAllSet = ~Characters{};

inline Characters load(const char* text) {
  Characters loaded;
  std::memcpy(&loaded, text, kWidth);
  return loaded;
}

inline bool any(Characters bits) {
  const auto halves = reinterpret_cast<Halves>(bits);
  return (halves[0] | halves[1]) != 0;
}
inline bool all(Characters flags) { return !any(~flags); }

// Calls `visit` with the offset of each run of kWidth in `size`, which is at least kWidth. The last
// run may overlap the one before.
template <class Visit>
[[gnu::always_inline]] inline void for_each_run(std::size_t size, Visit visit) {
  const std::size_t last = size - kWidth;
  for (std::size_t at = 0; at < last; at += kWidth) visit(at);
  visit(last);
}

// Sets all bits of the characters from `first` to `last`. x86-64 compares only signed bytes.
inline Characters is_between(Characters text, char first, char last) {
  const auto shifted = std::bit_cast<Signed>(text + static_cast<std::uint8_t>(0x7f - last));
  return std::bit_cast<Characters>(shifted > static_cast<std::int8_t>(0x7e - (last - first)));
}
inline Characters is_lower_case_hex(Characters text) {
  return is_between(text, '0', '9') | is_between(text, 'a', 'f');
}
inline Characters is_hex(Characters text) {
  return is_between(text, '0', '9') | is_between(text | kLowerCaseBit, 'a', 'f');
}

// The 8 bytes that 16 hex digits of either case stand for, the first in the lowest bits.
inline std::uint64_t decode_hex(Characters digits) {
  const auto is_letter = std::bit_cast<Characters>(std::bit_cast<Signed>(digits) > '9');
  const auto pairs = std::bit_cast<Pairs>((digits & 0xf) + (is_letter & 9));
  return std::bit_cast<std::uint64_t>(__builtin_convertvector((pairs << 4) | (pairs >> 8), Bytes));
}

// Writes 8 bytes as 16 lower-case hex digits.
inline void encode_hex(const std::uint8_t* in, char* out) {
  Bytes bytes;
  std::memcpy(&bytes, in, sizeof bytes);
  const Pairs wide = __builtin_convertvector(bytes, Pairs);
  const auto values = std::bit_cast<Characters>((wide >> 4) | ((wide & 0xf) << 8));
  const auto is_letter = std::bit_cast<Characters>(std::bit_cast<Signed>(values) > 9);
  const Characters digits = values + '0' + (is_letter & ('a' - '0' - 10));
  std::memcpy(out, &digits, kWidth);
}

// For a hash or an address, these two are done before a call of memcpy or memcmp has begun.
inline char* copy(std::string_view text, char* out) {
  if (text.size() < kWidth) return out + text.copy(out, text.size());
  for_each_run(text.size(), [&](std::size_t at) { std::memcpy(out + at, &text[at], kWidth); });
  return out + text.size();
}

inline bool equal(std::string_view left, std::string_view right) {
  if (left.size() != right.size() || left.size() < kWidth) return left == right;
  Characters different{};
  for_each_run(left.size(),
               [&](std::size_t at) { different |= load(&left[at]) ^ load(&right[at]); });
  return !any(different);
}

}  // namespace penstock::lanes
