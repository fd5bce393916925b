#pragma once

#include <cstdint>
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

// Appends two lower-case digits for each byte, with no prefix.
void append_hex(std::string& out, std::span<const std::uint8_t> bytes);
std::string to_hex(std::span<const std::uint8_t> bytes);

// Fills `out` from exactly twice as many digits, with no prefix. False on anything else.
bool decode_hex(std::string_view digits, std::span<std::uint8_t> out);

// A JSON-RPC quantity such as "0x1b4". Empty if malformed or above the range of int64.
std::optional<std::int64_t> parse_quantity(std::string_view text);

inline std::span<const std::uint8_t> bytes_of(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

}  // namespace penstock
