#include "base/text/address.h"

#include <algorithm>

#include "base/text/hex.h"
#include "base/text/text.h"

namespace penstock {
namespace {

constexpr std::string_view kNoBreakSpace = "\u00A0";
constexpr std::string_view kAsciiBlanks =
    kAddressBlanks.substr(0, kAddressBlanks.size() - kNoBreakSpace.size());

std::string_view without_blanks(std::string_view text) {
  while (!text.empty()) {
    if (kAsciiBlanks.contains(text.front())) {
      text.remove_prefix(1);
    } else if (kAsciiBlanks.contains(text.back())) {
      text.remove_suffix(1);
    } else if (text.starts_with(kNoBreakSpace)) {
      text.remove_prefix(kNoBreakSpace.size());
    } else if (text.ends_with(kNoBreakSpace)) {
      text.remove_suffix(kNoBreakSpace.size());
    } else {
      break;
    }
  }
  return text;
}

}  // namespace

bool is_address(std::string_view text) {
  return text.size() == kAddressLength && (text.starts_with("0x") || text.starts_with("0X")) &&
         std::ranges::all_of(text.substr(2), [](char c) { return hex_digit_value(c) >= 0; });
}

std::optional<std::string_view> address_in(std::string_view text) {
  if (text.size() > kAddressLength) text = without_blanks(text);
  return is_address(text) ? std::optional(text) : std::nullopt;
}

std::optional<std::string> respelled_address(std::string_view text) {
  const auto address = address_in(text);
  if (!address) return std::nullopt;
  std::string normal = ascii_lower(*address);
  if (normal == text) return std::nullopt;
  return normal;
}

}  // namespace penstock
