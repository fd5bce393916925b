#include "sql/exec/text_forms.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::sql {
namespace {

std::string_view without_plus(std::string_view text) {
  return text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text;
}

template <class Real>
std::optional<Real> real_from_text(std::string_view text) {
  text = without_plus(text);
  Real value = 0;
  const auto [end, status] = std::from_chars(text.begin(), text.end(), value);
  // C's "nan(payload)" is not a number in SQL.
  if (status == std::errc::invalid_argument || end != text.end() || text.ends_with(')')) {
    return std::nullopt;
  }
  // from_chars does not say whether the value became zero or infinite.
  if (status == std::errc::result_out_of_range) {
    return static_cast<Real>(std::strtod(std::string(text).c_str(), nullptr));
  }
  return value;
}

// Exponents from `least_plain` to `most_plain` are written out with zeros.
template <class Real>
void append_real(std::string& out, Real value, int least_plain, int most_plain) {
  if (!std::isfinite(value)) {
    out += std::isnan(value) ? "NaN" : fmt::to_string(value);
    return;
  }
  if (std::signbit(value)) out += '-';
  std::array<char, 32> buffer{};
  const auto written =
      std::to_chars(buffer.begin(), buffer.end(), std::abs(value), std::chars_format::scientific);
  const std::string_view text(buffer.data(), written.ptr);
  std::string digits(text.substr(0, text.find('e')));
  const std::int64_t exponent = *integer_from_text(text.substr(digits.size() + 1));
  if (exponent < least_plain || exponent > most_plain) {
    out += fmt::format("{}e{}", digits, exponent);
    return;
  }
  std::erase(digits, '.');
  if (exponent < 0) {
    out.append("0.").append(-exponent - 1, '0').append(digits);
    return;
  }
  if (std::ssize(digits) < exponent + 2) digits.resize(exponent + 2, '0');
  out += digits.insert(exponent + 1, ".");
}

}  // namespace

std::optional<std::int64_t> integer_from_text(std::string_view text) {
  return parse_int64(without_plus(text));
}

std::optional<double> double_from_text(std::string_view text) {
  return real_from_text<double>(text);
}

std::optional<float> float_from_text(std::string_view text) { return real_from_text<float>(text); }

std::optional<bool> boolean_from_text(std::string_view text) {
  const std::string word = ascii_lower(trim(text));
  const auto begins = [&](std::string_view whole) { return whole.starts_with(word); };
  if (word.empty() || word == "o") return std::nullopt;
  if (begins("true") || begins("yes") || begins("on") || begins("1")) return true;
  if (begins("false") || begins("no") || begins("off") || begins("0")) return false;
  return std::nullopt;
}

void append_double(std::string& out, double value) { append_real(out, value, -5, 15); }

void append_float(std::string& out, float value) { append_real(out, value, -6, 12); }

std::string plain_double(double value) {
  std::string text;
  append_real(text, value, INT32_MIN, INT32_MAX);
  if (text.ends_with(".0")) text.resize(text.size() - 2);
  return text;
}

}  // namespace penstock::sql
