#pragma once

// Steps through valid UTF-8. A character is one code point.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace penstock::sql::text {

bool is_ascii(std::string_view text);

// Where the first `count` characters end, or the size of a shorter text.
std::size_t offset_after(std::string_view text, std::uint64_t count);
// Where the last `count` characters begin, or 0 in a shorter text.
std::size_t offset_of_last(std::string_view text, std::uint64_t count);
// The place, counting characters from 1, of a byte offset; 0 for npos.
std::int32_t place_of(std::string_view text, std::size_t offset);

// These remove the start of a text that is not empty, and return it.
std::string_view take_character(std::string_view& text);
// A character with the marks and joiners that make one symbol with it.
std::string_view take_grapheme(std::string_view& text);

std::int32_t code_point(std::string_view character);
std::string character_of(std::int32_t code);

// Unicode has these circled and squared letters as symbols, yet counts them as cased letters.
bool is_enclosed_letter(char32_t code);

// Holds for the least BIGINT too.
constexpr std::uint64_t magnitude(std::int64_t value) {
  return value < 0 ? 0 - static_cast<std::uint64_t>(value) : static_cast<std::uint64_t>(value);
}

}  // namespace penstock::sql::text
