#include "base/wide/wide_text.h"

#include <array>
#include <bit>
#include <cstring>

namespace penstock {
namespace {

constexpr std::uint64_t kEightDigits = 100'000'000;
constexpr std::size_t kMostGroups = 10;  // 2^256 has 78 digits.

// A number below 10^8 as one digit in each byte, the leading digit in the lowest. Each step halves
// all parts at once, dividing by a multiplication and a shift.
std::uint64_t spread_digits(std::uint64_t number) {
  const std::uint64_t fours = (number / 10'000) | ((number % 10'000) << 32U);
  const std::uint64_t hundreds = ((fours * 10'486) >> 20U) & 0x0000'007f'0000'007f;
  const std::uint64_t twos = hundreds | ((fours - (hundreds * 100)) << 16U);
  const std::uint64_t tens = ((twos * 103) >> 10U) & 0x000f'000f'000f'000f;
  return tens | ((twos - (tens * 10)) << 8U);
}

// Always writes 8 characters, but returns the end of the digits after the first `skipped`.
char* write_digits(char* out, std::uint64_t digits, unsigned skipped = 0) {
  const std::uint64_t characters = (digits | 0x3030'3030'3030'3030) >> (8 * skipped);
  std::memcpy(out, &characters, sizeof characters);
  return out + sizeof characters - skipped;
}

}  // namespace

[[gnu::flatten]] void append_decimal(std::string& out, const Uint256& value) {
  std::array<std::uint64_t, kMostGroups> groups;  // The last digits first.
  std::size_t count = 0;
  Uint256 wide = value;
  while ((wide.limbs[1] | wide.limbs[2] | wide.limbs[3]) != 0) {
    const std::uint64_t two_groups = wide.divide_by(kEightDigits * kEightDigits);
    groups[count++] = two_groups % kEightDigits;
    groups[count++] = two_groups / kEightDigits;
  }
  std::uint64_t rest = wide.limbs[0];
  for (; rest >= kEightDigits; rest /= kEightDigits) groups[count++] = rest % kEightDigits;

  const std::size_t start = out.size();
  out.resize_and_overwrite(start + (8 * (count + 1)), [&](char* text, std::size_t) {
    const std::uint64_t leading = spread_digits(rest);
    char* end = write_digits(text + start, leading, rest == 0 ? 7 : std::countr_zero(leading) / 8);
    while (count > 0) end = write_digits(end, spread_digits(groups[--count]));
    return end - text;
  });
}

}  // namespace penstock
