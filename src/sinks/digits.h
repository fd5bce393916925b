#pragma once

// Numbers compared by their decimal digits, to tell whether a column would change one.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace penstock::sinks {

// The digits times ten to the exponent. Equal numbers have equal members.
struct Digits {
  bool is_negative = false;
  std::string digits;  // With no zero at either end, and so empty for 0.
  std::int64_t exponent = 0;

  // Takes a sign, a point, and an exponent of up to a million.
  static std::optional<Digits> parse(std::string_view text);

  // Whether it has no digit beyond that many places after the point, which may be negative.
  bool ends_within(std::int64_t places) const { return digits.empty() || exponent >= -places; }
  bool operator==(const Digits&) const = default;
};

// With 15 significant digits. Those beyond are the noise of binary arithmetic.
std::string without_noise(double number);

// Whether the nearest float or double is written with the same digits.
template <class Float>
bool reads_back(const Digits& number);

// Whether a float holds the double, noise aside.
bool fits_float(double number);

}  // namespace penstock::sinks
