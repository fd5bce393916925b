#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace penstock {

std::string ascii_lower(std::string_view text);
std::string ascii_upper(std::string_view text);
bool equals_ignoring_case(std::string_view left, std::string_view right);
std::string_view trim(std::string_view text);
// Keeps empty pieces.
std::vector<std::string_view> split(std::string_view text, char separator);
// The whole text as a decimal integer.
std::optional<std::int64_t> parse_int64(std::string_view text);

constexpr bool is_utf8_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80U;
}
std::size_t count_characters(std::string_view utf8);
// The offset of the first byte that is not well-formed UTF-8, or npos.
std::size_t find_invalid_utf8(std::string_view bytes);
// Replaces each ill-formed byte with U+FFFD.
std::string repair_utf8(std::string_view bytes);
// The same, with a space for each control character: another program's words, fit for a message.
std::string on_one_line(std::string_view bytes);
// With "***" in place of `secret`.
std::string without_secret(std::string text, std::string_view secret);

// Whether one label of a host name is more like a generated key than like words.
bool looks_like_key(std::string_view label);
// Overwrites with '*' whatever may be a key in the text's addresses: the user and password, and in
// an http or https one such labels and all after the host. Each character keeps its place.
std::string mask_addresses(std::string_view text);

// The candidate that `word` most plausibly misspells.
std::optional<std::string> nearest(std::string_view word, std::span<const std::string> candidates);
// "did you mean 'x'?", or else a short list of the candidates; empty if there are none.
std::string suggest(std::string_view word, std::span<const std::string> candidates);

}  // namespace penstock
