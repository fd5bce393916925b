#include "sql/text_forms.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include <fmt/format.h>

#include "base/text.h"

namespace penstock::sql {
namespace {

std::string_view without_plus(std::string_view text) {
  return text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text;
}

}  // namespace

std::optional<std::int64_t> integer_from_text(std::string_view text) {
  text = without_plus(text);
  std::int64_t value = 0;
  const auto [end, status] = std::from_chars(text.begin(), text.end(), value);
  if (status != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

std::optional<double> double_from_text(std::string_view text) {
  text = without_plus(text);
  double value = 0;
  const auto [end, status] = std::from_chars(text.begin(), text.end(), value);
  // C's "nan(payload)" is not a number in SQL.
  if (status == std::errc::invalid_argument || end != text.end() || text.ends_with(')')) {
    return std::nullopt;
  }
  // from_chars does not say whether the value became zero or infinite.
  if (status == std::errc::result_out_of_range) {
    return std::strtod(std::string(text).c_str(), nullptr);
  }
  return value;
}

std::optional<bool> boolean_from_text(std::string_view text) {
  const std::string word = ascii_lower(trim(text));
  const auto begins = [&](std::string_view whole) { return whole.starts_with(word); };
  if (word.empty() || word == "o") return std::nullopt;
  if (begins("true") || begins("yes") || begins("on") || begins("1")) return true;
  if (begins("false") || begins("no") || begins("off") || begins("0")) return false;
  return std::nullopt;
}

void append_double(std::string& out, double value) {
  if (!std::isfinite(value)) {
    out += std::isnan(value) ? "NaN" : fmt::to_string(value);
    return;
  }
  const double magnitude = std::abs(value);
  const bool plain = magnitude == 0 || (magnitude >= 1e-5 && magnitude < 1e16);
  std::array<char, 32> buffer{};
  const auto written =
      std::to_chars(buffer.begin(), buffer.end(), value,
                    plain ? std::chars_format::fixed : std::chars_format::scientific);
  const std::string_view text(buffer.data(), written.ptr);
  if (plain) {
    out += text;
    if (!text.contains('.')) out += ".0";
    return;
  }
  const std::size_t exponent = text.find('e') + 1;
  out += text.substr(0, exponent);
  out += fmt::to_string(*integer_from_text(text.substr(exponent)));
}

}  // namespace penstock::sql
