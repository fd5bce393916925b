#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/text/text.h"

namespace penstock::sql::temporal {

// Takes pieces from the front of a date, time or interval.
struct Scanner {
  static constexpr std::size_t kMostDigits = 18;  // That cannot overflow.

  std::string_view rest;

  static bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

  std::string_view take_while(bool (*wanted)(char), std::size_t most = std::string_view::npos) {
    const std::string_view window = rest.substr(0, most);
    const std::string_view taken(window.begin(), std::ranges::find_if_not(window, wanted));
    rest.remove_prefix(taken.size());
    return taken;
  }

  void skip_spaces() { take_while(is_space); }

  bool accept(std::string_view text) {
    if (!rest.starts_with(text)) return false;
    rest.remove_prefix(text.size());
    return true;
  }

  bool accept_any_case(std::string_view text) {
    if (!equals_ignoring_case(rest.substr(0, text.size()), text)) return false;
    rest.remove_prefix(text.size());
    return true;
  }

  std::optional<std::int64_t> number(std::size_t least_digits, std::size_t most_digits) {
    const std::string_view digits = take_while(is_digit, most_digits);
    return digits.size() < least_digits ? std::nullopt : parse_int64(digits);
  }

  // The digits after a point, cut or filled to so many places.
  std::optional<std::int64_t> fraction(std::size_t places) {
    const std::string_view digits = take_while(is_digit);
    if (digits.empty()) return std::nullopt;
    std::int64_t value = 0;
    for (std::size_t i = 0; i < places; ++i) {
      value = (value * 10) + (i < digits.size() ? digits[i] - '0' : 0);
    }
    return value;
  }
};

}  // namespace penstock::sql::temporal
