#include "base/text/hex.h"

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "base/text/lanes.h"

namespace penstock {
namespace {

#ifdef __x86_64__
constexpr std::size_t kAvx2Width = sizeof(__m256i);

// For at least kAvx2Width digits. Each is looked up by its halves, in tables of 16 entries.
[[gnu::target("avx2")]] bool decode_with_avx2(std::string_view digits, std::uint8_t* out) {
  // Bit 0 is for decimal digits and bit 1 for letters. A hex digit has one from both its halves.
  const __m256i kinds_by_high =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 0, 0, 1, 2, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0));
  const __m256i kinds_by_low =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(1, 3, 3, 3, 3, 3, 3, 1, 1, 1, 0, 0, 0, 0, 0, 0));
  const __m256i added_by_kind =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 0, 9, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0));
  const __m256i half = _mm256_set1_epi8(0xf);
  const __m256i place_values = _mm256_set1_epi16(0x0110);
  int invalid = 0;
  for (std::size_t next = 0; next < digits.size(); next += kAvx2Width) {
    const std::size_t at = std::min(next, digits.size() - kAvx2Width);
    const __m256i run = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(&digits[at]));
    const __m256i low = run & half;
    const __m256i kinds = _mm256_shuffle_epi8(kinds_by_high, _mm256_srli_epi16(run, 4) & half) &
                          _mm256_shuffle_epi8(kinds_by_low, low);
    invalid |= _mm256_movemask_epi8(_mm256_cmpeq_epi8(kinds, __m256i{}));
    const __m256i values = low + _mm256_shuffle_epi8(added_by_kind, kinds);
    const __m256i pairs = _mm256_maddubs_epi16(values, place_values);
    _mm_storeu_si128(
        reinterpret_cast<__m128i*>(out + (at / 2)),
        _mm_packus_epi16(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1)));
  }
  return invalid == 0;
}
#endif

}  // namespace

void encode_hex(std::span<const std::uint8_t> bytes, char* out) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  if (2 * bytes.size() >= lanes::kWidth) {
    return lanes::for_each_run(
        2 * bytes.size(), [&](std::size_t at) { lanes::encode_hex(&bytes[at / 2], out + at); });
  }
  for (const std::uint8_t byte : bytes) {
    *out++ = kDigits[byte >> 4U];
    *out++ = kDigits[byte & 0xfU];
  }
}

void append_hex(std::string& out, std::span<const std::uint8_t> bytes) {
  const std::size_t start = out.size();
  out.resize_and_overwrite(start + (2 * bytes.size()), [&](char* text, std::size_t size) {
    encode_hex(bytes, text + start);
    return size;
  });
}

std::string to_hex(std::span<const std::uint8_t> bytes) {
  std::string digits;
  append_hex(digits, bytes);
  return digits;
}

bool decode_hex(std::string_view digits, std::span<std::uint8_t> out) {
  if (digits.size() != 2 * out.size()) return false;
#ifdef __x86_64__
  if (digits.size() >= kAvx2Width && __builtin_cpu_supports("avx2")) {
    return decode_with_avx2(digits, out.data());
  }
#endif
  if (digits.size() >= lanes::kWidth) {
    lanes::Characters valid = lanes::kAllSet;
    lanes::for_each_run(digits.size(), [&](std::size_t at) {
      const lanes::Characters run = lanes::load(&digits[at]);
      valid &= lanes::is_hex(run);
      const std::uint64_t bytes = lanes::decode_hex(run);
      std::memcpy(&out[at / 2], &bytes, sizeof bytes);
    });
    return lanes::all(valid);
  }
  unsigned seen = 0;
  for (std::size_t i = 0; i < out.size(); ++i) {
    const unsigned high = kHexDigitValues[static_cast<unsigned char>(digits[2 * i])];
    const unsigned low = kHexDigitValues[static_cast<unsigned char>(digits[(2 * i) + 1])];
    seen |= high | low;
    out[i] = static_cast<std::uint8_t>((high << 4U) | low);
  }
  return seen != kNotHex;
}

}  // namespace penstock
