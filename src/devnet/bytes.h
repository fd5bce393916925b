#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/text/hex.h"

namespace penstock::devnet {

template <std::size_t N>
using Bytes = std::array<std::uint8_t, N>;
using Address = Bytes<20>;
using Word = Bytes<32>;

// "0x" and exactly 2N digits.
template <std::size_t N>
std::optional<Bytes<N>> parse_bytes(std::string_view text) {
  Bytes<N> bytes{};
  if (!text.starts_with("0x") || !decode_hex(text.substr(2), bytes)) return std::nullopt;
  return bytes;
}

template <std::size_t N>
consteval Bytes<N> bytes_from(std::string_view digits) {
  Bytes<N> bytes{};
  for (std::size_t i = 0; i < N; ++i) {
    bytes[i] = static_cast<std::uint8_t>((16 * hex_digit_value(digits.at(2 * i))) +
                                         hex_digit_value(digits.at((2 * i) + 1)));
  }
  return bytes;
}

// A word is four big-endian 64-bit limbs, the most significant first.
inline std::uint64_t big_endian(std::uint64_t value) {
  return std::endian::native == std::endian::big ? value : std::byteswap(value);
}

inline std::uint64_t limb(const Word& word, std::size_t index) {
  return big_endian(std::bit_cast<std::array<std::uint64_t, 4>>(word)[index]);
}

inline Word word_from_limbs(std::array<std::uint64_t, 4> limbs) {
  for (std::uint64_t& each : limbs) each = big_endian(each);
  return std::bit_cast<Word>(limbs);
}

// The ABI encodings of an address and of a signed number.
inline Word word_of(const Address& address) {
  Word word{};
  std::ranges::copy(address, word.end() - address.size());
  return word;
}

inline Word word_of(std::int64_t value) {
  const std::uint64_t sign = value < 0 ? ~std::uint64_t{0} : 0;
  return word_from_limbs({sign, sign, sign, static_cast<std::uint64_t>(value)});
}

}  // namespace penstock::devnet
