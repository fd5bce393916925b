#include "formats/numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "base/wide/wide_decimal.h"
#include "sql/numbers/exact.h"
#include "sql/numbers/rules.h"

namespace penstock::inline formats {

using sql::numbers::WrittenDecimal;

void Digits::make_room_for(std::string_view number) {
  const auto written = WrittenDecimal::parse(number);
  whole = std::max(whole, written ? written->whole_digits() : kMaxWideDecimalDigits + 1);
  places = std::max(places, written ? written->places() : 0);
}

// The type is stored, so it leaves room for later amounts: those of any token, in its units too.
// It is also of the kind beside which a literal such as 0.5 stays exact.
sql::Type Digits::decimal_type() const {
  constexpr std::int64_t kTokenPlaces = 18;
  const std::int64_t spare = kMaxWideDecimalDigits - whole - places;
  if (spare < 0) return nullptr;
  const std::int64_t scale = places == 0 ? 0 : std::clamp(kTokenPlaces, places, places + spare);
  const std::int64_t precision = std::min<std::int64_t>(
      std::max<std::int64_t>(whole, sql::numbers::kWideIntegerDigits) + scale,
      kMaxWideDecimalDigits);
  return wide_decimal_type({static_cast<int>(precision), static_cast<int>(scale)});
}

std::optional<sql::WideInteger> read_wide(std::string_view text, bool is_signed) {
  const bool negative = is_signed && text.starts_with('-');
  const auto magnitude = Uint256::from_decimal(text.substr(negative ? 1 : 0));
  if (!magnitude) return std::nullopt;
  const Uint256 bits = negative ? magnitude->negated() : *magnitude;
  if (is_signed && !bits.is_zero() && bits.sign_bit() != negative) return std::nullopt;
  return sql::WideInteger{is_signed && bits.sign_bit(), bits};
}

std::optional<double> read_exact_double(std::string_view text) {
  constexpr double kLeastTooLong = 1e15;
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || std::abs(value) >= kLeastTooLong) return {};
  if (std::ssize(text) <= kDoubleDigits && (value == 0 || std::isnormal(value))) return value;
  const auto written = WrittenDecimal::parse(text);
  const auto kept = WrittenDecimal::parse(fmt::to_string(value));
  if (!written || !kept || written->places() != kept->places()) return {};
  const auto scale = static_cast<int>(kept->places());
  return written->at_scale(scale) == kept->at_scale(scale) ? std::optional(value) : std::nullopt;
}

bool is_short_enough_for_double(std::string_view text) {
  if (!read_exact_double(text)) return false;
  if (std::ssize(text) <= kDoubleDigits) return true;
  std::string digits(text.substr(0, text.find_first_of("eE")));
  std::erase(digits, '.');
  const std::size_t first = digits.find_first_not_of("-0");
  return first == std::string::npos ||
         std::cmp_less(digits.find_last_not_of('0') - first, kDoubleDigits);
}

}  // namespace penstock::inline formats
