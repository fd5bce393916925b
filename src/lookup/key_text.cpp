#include "lookup/key_text.h"

#include <algorithm>

#include "base/hex.h"
#include "base/text.h"

namespace penstock::lookup {

std::optional<std::string> normal_form(std::string_view key, bool ignore_case) {
  const auto is_capital = [](char c) { return c >= 'A' && c <= 'Z'; };
  if (!key.contains('\0') && !(ignore_case && std::ranges::any_of(key, is_capital))) {
    return std::nullopt;
  }
  std::string normal;
  for (const char c : key) normal += c == '\0' ? "\uFFFD" : std::string_view(&c, 1);
  return ignore_case ? ascii_lower(normal) : normal;
}

bool is_address(std::string_view key) {
  return key.size() == 42 && (key.starts_with("0x") || key.starts_with("0X")) &&
         std::ranges::all_of(key.substr(2), [](char c) { return hex_digit_value(c) >= 0; });
}

}  // namespace penstock::lookup
