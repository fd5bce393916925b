#include "sources/file/numbers.h"

#include <algorithm>
#include <charconv>

namespace penstock::sources::file {

std::optional<sql::WideInteger> read_wide(std::string_view text, bool is_signed) {
  const bool negative = is_signed && text.starts_with('-');
  const auto magnitude = Uint256::from_decimal(text.substr(negative ? 1 : 0));
  if (!magnitude) return std::nullopt;
  const Uint256 bits = negative ? magnitude->negated() : *magnitude;
  if (is_signed && !bits.is_zero() && bits.sign_bit() != negative) return std::nullopt;
  return sql::WideInteger{is_signed && bits.sign_bit(), bits};
}

std::optional<double> read_exact_double(std::string_view text) {
  constexpr std::ptrdiff_t kMostDigits = 17;
  constexpr std::size_t kMostWholeDigits = 15;
  std::string_view digits = text.substr(0, text.find_first_of("eE"));
  digits.remove_prefix(std::min(digits.find_first_not_of("-0."), digits.size()));
  const std::size_t whole_digits = std::min(text.find_first_of(".eE"), text.size());
  digits = digits.substr(0, digits.find_last_not_of("0.") + 1);
  if (whole_digits > kMostWholeDigits ||
      std::ssize(digits) - std::ranges::count(digits, '.') > kMostDigits) {
    return std::nullopt;
  }
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

}  // namespace penstock::sources::file
