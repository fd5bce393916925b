#include "sinks/digits.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::sinks {
namespace {

constexpr std::int64_t kMaxExponent = 1'000'000;

// True for a minus.
bool take_sign(std::string_view& text) {
  const bool is_negative = text.starts_with('-');
  if (is_negative || text.starts_with('+')) text.remove_prefix(1);
  return is_negative;
}

bool are_digits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; });
}

}  // namespace

std::optional<Digits> Digits::parse(std::string_view text) {
  Digits number{.is_negative = take_sign(text)};
  if (const auto mark = text.find_first_of("eE"); mark != std::string_view::npos) {
    std::string_view written = text.substr(mark + 1);
    const bool is_small = take_sign(written);
    const auto power = are_digits(written) ? parse_int64(written) : std::nullopt;
    if (!power || *power > kMaxExponent) return std::nullopt;
    number.exponent = is_small ? -*power : *power;
    text = text.substr(0, mark);
  }
  const std::string_view whole = text.substr(0, text.find('.'));
  const std::string_view fraction = text.substr(std::min(whole.size() + 1, text.size()));
  std::string& all = number.digits.append(whole).append(fraction);
  if (!are_digits(all)) return std::nullopt;

  const std::size_t last = all.find_last_not_of('0');
  if (last == std::string::npos) return Digits{};
  number.exponent += static_cast<std::int64_t>(all.size() - last - 1) - std::ssize(fraction);
  all.erase(last + 1).erase(0, all.find_first_not_of('0'));
  return number;
}

std::string without_noise(double number) { return fmt::format("{:.15g}", number); }

template <class Float>
bool reads_back(const Digits& number) {
  const std::string text =
      fmt::format("{}0{}e{}", number.is_negative ? "-" : "", number.digits, number.exponent);
  Float nearest = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), nearest).ec != std::errc()) {
    return false;
  }
  return Digits::parse(fmt::to_string(nearest)) == number;
}

template bool reads_back<float>(const Digits&);
template bool reads_back<double>(const Digits&);

bool fits_float(double number) {
  const auto digits = Digits::parse(without_noise(number));
  if (!digits || reads_back<float>(*digits)) return true;
  return std::abs(number) <= std::numeric_limits<float>::max() &&
         static_cast<float>(number) == number;
}

}  // namespace penstock::sinks
