#include "base/hex.h"

#include <array>
#include <charconv>

namespace penstock {
namespace {

constexpr std::uint8_t kNotHex = 0xff;
constexpr auto kDigitValues = [] {
  std::array<std::uint8_t, 256> values{};
  for (std::size_t c = 0; c < values.size(); ++c) {
    values[c] = static_cast<std::uint8_t>(hex_digit_value(static_cast<char>(c)));
  }
  return values;
}();

}  // namespace

void append_hex(std::string& out, std::span<const std::uint8_t> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  const std::size_t start = out.size();
  out.resize(start + (2 * bytes.size()));
  char* next = out.data() + start;
  for (const std::uint8_t byte : bytes) {
    *next++ = kDigits[byte >> 4U];
    *next++ = kDigits[byte & 0xfU];
  }
}

std::string to_hex(std::span<const std::uint8_t> bytes) {
  std::string digits;
  append_hex(digits, bytes);
  return digits;
}

bool decode_hex(std::string_view digits, std::span<std::uint8_t> out) {
  if (digits.size() != 2 * out.size()) return false;
  unsigned seen = 0;
  for (std::size_t i = 0; i < out.size(); ++i) {
    const unsigned high = kDigitValues[static_cast<unsigned char>(digits[2 * i])];
    const unsigned low = kDigitValues[static_cast<unsigned char>(digits[(2 * i) + 1])];
    seen |= high | low;
    out[i] = static_cast<std::uint8_t>((high << 4U) | low);
  }
  return seen != kNotHex;
}

std::optional<std::int64_t> parse_quantity(std::string_view text) {
  if (!text.starts_with("0x") || text.starts_with("0x-")) return std::nullopt;
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin() + 2, text.end(), value, 16);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

}  // namespace penstock
