#pragma once

// Texts compare by their bytes, except that a whole address counts as its lower-case form.

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/text/address.h"
#include "base/text/lanes.h"

namespace penstock::sql {

// A quick test that is false for chain data and most other text.
inline bool may_be_respelled(std::string_view text) {
  if (text.size() != kAddressLength) {
    // A blank is at most a space, or is outside ASCII.
    const auto may_be_blank = [](char byte) { return static_cast<std::int8_t>(byte) <= ' '; };
    return text.size() > kAddressLength &&
           (may_be_blank(text.front()) || may_be_blank(text.back()));
  }
  lanes::Characters capitals{};
  lanes::for_each_run(kAddressLength, [&](std::size_t at) {
    capitals |= lanes::is_between(lanes::load(&text[at]), 'A', 'Z');
  });
  return lanes::any(capitals);
}

// What the text counts as. The result may point into `room`.
inline std::string_view compared_form(std::string_view text, std::optional<std::string>& room) {
  if (!may_be_respelled(text)) return text;
  room = respelled_address(text);
  return room ? *room : text;
}

inline std::strong_ordering compare_texts(std::string_view left, std::string_view right) {
  std::optional<std::string> left_room;
  std::optional<std::string> right_room;
  return compared_form(left, left_room) <=> compared_form(right, right_room);
}

inline bool same_text(std::string_view left, std::string_view right) {
  if (left.size() < kAddressLength || right.size() < kAddressLength) return left == right;
  // Most addresses differ in their first digits, by more than case.
  if (left.size() == kAddressLength && right.size() == kAddressLength &&
      lanes::any((lanes::load(&left.front()) | lanes::kLowerCaseBit) ^
                 (lanes::load(&right.front()) | lanes::kLowerCaseBit))) {
    return false;
  }
  return left == right ||
         ((may_be_respelled(left) || may_be_respelled(right)) && compare_texts(left, right) == 0);
}

}  // namespace penstock::sql
