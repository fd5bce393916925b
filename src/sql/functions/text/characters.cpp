#include "sql/functions/text/characters.h"

#include <array>
#include <cstring>

#include <utf8proc.h>

#include "base/text/hex.h"
#include "base/text/text.h"

namespace penstock::sql::text {

bool is_ascii(std::string_view text) {
  unsigned char seen = 0;
  for (const char byte : text) seen |= static_cast<unsigned char>(byte);
  return seen < 0x80;
}

std::size_t offset_after(std::string_view text, std::uint64_t count) {
  constexpr std::uint64_t kHighBits = 0x8080'8080'8080'8080;
  if (count >= text.size()) return text.size();
  std::size_t offset = 0;
  for (std::uint64_t word = 0; count >= sizeof word; offset += sizeof word, count -= sizeof word) {
    std::memcpy(&word, text.data() + offset, sizeof word);
    if ((word & kHighBits) != 0) break;
  }
  for (; count > 0 && offset < text.size(); --count) {
    do {
      ++offset;
    } while (offset < text.size() && is_utf8_continuation(text[offset]));
  }
  return offset;
}

std::size_t offset_of_last(std::string_view text, std::uint64_t count) {
  std::size_t offset = text.size();
  while (count > 0 && offset > 0) {
    if (!is_utf8_continuation(text[--offset])) --count;
  }
  return offset;
}

std::int32_t place_of(std::string_view text, std::size_t offset) {
  if (offset == std::string_view::npos) return 0;
  return static_cast<std::int32_t>(count_characters(text.substr(0, offset)) + 1);
}

std::string_view take_character(std::string_view& text) {
  const std::string_view character = text.substr(0, offset_after(text, 1));
  text.remove_prefix(character.size());
  return character;
}

std::string_view take_grapheme(std::string_view& text) {
  const std::string_view whole = text;
  std::int32_t state = 0;
  std::int32_t previous = code_point(take_character(text));
  while (!text.empty()) {
    const std::int32_t next = code_point(text);
    if (utf8proc_grapheme_break_stateful(previous, next, &state)) break;
    take_character(text);
    previous = next;
  }
  return whole.substr(0, whole.size() - text.size());
}

std::int32_t code_point(std::string_view character) {
  std::int32_t code = 0;
  utf8proc_iterate(bytes_of(character).data(), std::ssize(character), &code);
  return code;
}

std::string character_of(std::int32_t code) {
  std::array<std::uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(code, bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

bool is_enclosed_letter(char32_t code) {
  return (code >= U'Ⓐ' && code <= U'ⓩ') || (code >= U'🄰' && code <= U'🅉') ||
         (code >= U'🅐' && code <= U'🅩') || (code >= U'🅰' && code <= U'🆉');
}

}  // namespace penstock::sql::text
