#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace penstock {

// The value of a hex digit in either case, or -1.
constexpr int hex_digit_value(char digit) {
  if (digit >= '0' && digit <= '9') return digit - '0';
  if (digit >= 'a' && digit <= 'f') return digit - 'a' + 10;
  if (digit >= 'A' && digit <= 'F') return digit - 'A' + 10;
  return -1;
}

inline constexpr std::uint8_t kNotHex = 0xff;
inline constexpr auto kHexDigitValues = [] {
  std::array<std::uint8_t, 256> values{};
  for (std::size_t c = 0; c < values.size(); ++c) {
    values[c] = static_cast<std::uint8_t>(hex_digit_value(static_cast<char>(c)));
  }
  return values;
}();

// Two lower-case digits for each byte, with no prefix.
void encode_hex(std::span<const std::uint8_t> bytes, char* out);
void append_hex(std::string& out, std::span<const std::uint8_t> bytes);
std::string to_hex(std::span<const std::uint8_t> bytes);

// Fills `out` from exactly twice as many digits, with no prefix. False on anything else.
bool decode_hex(std::string_view digits, std::span<std::uint8_t> out);

// A JSON-RPC quantity such as "0x1b4". Empty if malformed or above the range of int64.
inline std::optional<std::int64_t> parse_quantity(std::string_view text) {
  if (text.size() <= 2 || !text.starts_with("0x")) return std::nullopt;
  std::int64_t value = 0;
  for (const char character : text.substr(2)) {
    const std::uint8_t digit = kHexDigitValues[static_cast<unsigned char>(character)];
    if (digit == kNotHex || value > std::numeric_limits<std::int64_t>::max() / 16)
      return std::nullopt;
    value = (value * 16) + digit;
  }
  return value;
}

inline std::span<const std::uint8_t> bytes_of(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

}  // namespace penstock
