#include "sql/numbers/exact.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "base/wide/wide_decimal.h"
#include "sql/exec/text_forms.h"

namespace penstock::sql::numbers {

mpz_class power_of_ten(int exponent) {
  mpz_class power;
  mpz_ui_pow_ui(power.get_mpz_t(), 10, exponent);
  return power;
}

void divide(mpz_class& value, const mpz_class& divisor, Rounding rounding) {
  if (rounding == Rounding::kTowardZero) {
    value /= divisor;
    return;
  }
  const int sign = sgn(value) * sgn(divisor);
  mpz_class remainder;
  mpz_tdiv_qr(value.get_mpz_t(), remainder.get_mpz_t(), value.get_mpz_t(), divisor.get_mpz_t());
  if (remainder == 0) return;
  if (rounding == Rounding::kDown || rounding == Rounding::kUp) {
    if ((sign > 0) == (rounding == Rounding::kUp)) value += sign;
    return;
  }
  remainder *= 2;
  const int past_half = mpz_cmpabs(remainder.get_mpz_t(), divisor.get_mpz_t());
  const bool tie_goes_away =
      rounding == Rounding::kHalfAway || mpz_tstbit(value.get_mpz_t(), 0) != 0;
  if (past_half > 0 || (past_half == 0 && tie_goes_away)) value += sign;
}

// GMP's own conversion truncates.
double nearest_double(const mpz_class& value) {
  if (value.fits_slong_p()) return static_cast<double>(value.get_si());
  const std::size_t dropped = mpz_sizeinbase(value.get_mpz_t(), 2) - 64;
  const mpz_class top = abs(value) >> dropped;
  // The lowest bit records whether any dropped bit was set, which breaks false ties.
  const std::uint64_t bits = top.get_ui() | (mpz_scan1(value.get_mpz_t(), 0) < dropped ? 1U : 0U);
  return sgn(value) * std::ldexp(static_cast<double>(bits), static_cast<int>(dropped));
}

void append_scaled(std::string& out, const mpz_class& value, int scale) {
  const std::size_t start = out.size();
  out.resize(start + mpz_sizeinbase(value.get_mpz_t(), 10) + 2);
  out.resize(start + std::strlen(mpz_get_str(&out[start], 10, value.get_mpz_t())));
  if (scale <= 0) {
    if (value != 0) out.append(-scale, '0');
    return;
  }
  const std::size_t first_digit = start + (value < 0 ? 1 : 0);
  const std::size_t digits = out.size() - first_digit;
  const auto places = static_cast<std::size_t>(scale);
  if (digits <= places) out.insert(first_digit, places + 1 - digits, '0');
  out.insert(out.size() - places, 1, '.');
}

Rescaler::Rescaler(int from, int to, Rounding rounding)
    : shift_(to - from), factor_(power_of_ten(std::abs(shift_))), rounding_(rounding) {}

void Rescaler::operator()(mpz_class& value) const {
  if (shift_ > 0) value *= factor_;
  if (shift_ < 0) divide(value, factor_, rounding_);
}

std::optional<WrittenDecimal> WrittenDecimal::parse(std::string_view text) {
  WrittenDecimal number;
  number.negative_ = text.starts_with('-');
  if (number.negative_ || text.starts_with('+')) text.remove_prefix(1);
  if (const std::size_t mark = text.find_first_of("eE"); mark != std::string_view::npos) {
    const std::optional<std::int64_t> exponent = integer_from_text(text.substr(mark + 1));
    if (!exponent || *exponent > INT32_MAX || *exponent < INT32_MIN) return std::nullopt;
    number.exponent_ = *exponent;
    text = text.substr(0, mark);
  }
  std::string& digits = number.digits_;
  digits = text;
  if (const std::size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    number.exponent_ -= static_cast<std::int64_t>(digits.size() - point);
  }
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (digits.empty() || !std::ranges::all_of(digits, is_digit)) return std::nullopt;
  for (; digits.ends_with('0'); ++number.exponent_) digits.pop_back();
  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) number.exponent_ = 0;
  return number;
}

std::int64_t WrittenDecimal::whole_digits() const {
  return std::max<std::int64_t>(std::ssize(digits_) + exponent_, 0);
}

std::int64_t WrittenDecimal::places() const { return std::max<std::int64_t>(-exponent_, 0); }

std::optional<mpz_class> WrittenDecimal::at_scale(int scale) const {
  if (whole_digits() > kMaxWideDecimalDigits) return std::nullopt;
  const std::int64_t kept = std::ssize(digits_) + exponent_ + scale;
  mpz_class value;
  if (kept < 0) return value;
  std::string digits = "0" + digits_.substr(0, kept);
  digits.resize(kept + 1, '0');
  value.set_str(digits, 10);
  if (kept < std::ssize(digits_) && digits_[kept] >= '5') ++value;
  if (negative_) value = -value;
  return value;
}

// The sign, the place of the first digit, the digits and an end mark. A larger magnitude makes a
// negative number less, so its bytes are inverted.
void WrittenDecimal::append_key(std::string& out) const {
  if (digits_.empty()) return out.push_back('0');
  out += negative_ ? '-' : '1';
  const auto put = [&](std::uint64_t byte) { out += static_cast<char>(negative_ ? ~byte : byte); };
  const std::uint64_t place =
      static_cast<std::uint64_t>(std::ssize(digits_) + exponent_) ^ (std::uint64_t{1} << 63U);
  for (int shift = 56; shift >= 0; shift -= 8) put(place >> shift);
  for (const char digit : digits_) put(digit);
  put(0);
}

}  // namespace penstock::sql::numbers
