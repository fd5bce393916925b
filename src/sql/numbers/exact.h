#pragma once

// An exact number is an integer of any size and a scale: 1.50 is 150 at scale 2.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <gmpxx.h>

namespace penstock::sql::numbers {

enum class Rounding : std::uint8_t { kTowardZero, kHalfAway, kHalfEven, kDown, kUp };

mpz_class power_of_ten(int exponent);
// In place. The divisor is not zero.
void divide(mpz_class& value, const mpz_class& divisor, Rounding rounding);
double nearest_double(const mpz_class& value);
// With exactly `scale` places and no exponent.
void append_scaled(std::string& out, const mpz_class& value, int scale);

// Moves values from one scale to another.
class Rescaler {
 public:
  Rescaler(int from, int to, Rounding rounding = Rounding::kHalfAway);
  void operator()(mpz_class& value) const;

 private:
  int shift_;
  mpz_class factor_;
  Rounding rounding_;
};

// A number such as "-12", ".5" or "2.50e3".
class WrittenDecimal {
 public:
  static std::optional<WrittenDecimal> parse(std::string_view text);

  // How many digits the value needs before the point, and after it.
  std::int64_t whole_digits() const;
  std::int64_t places() const;
  // Halves round away from zero. Empty if no type has enough digits.
  std::optional<mpz_class> at_scale(int scale) const;
  // Bytes that compare as the numbers do. They are never empty, and never start with 0xff.
  void append_key(std::string& out) const;

 private:
  bool negative_ = false;
  std::string digits_;  // No zero at either end.
  std::int64_t exponent_ = 0;
};

// 10^exponent by repeated squaring. DataFusion's results carry the rounding errors of this method.
template <class Real>
Real real_power_of_ten(std::int64_t exponent) {
  Real result = 1;
  Real square = 10;
  for (std::int64_t rest = exponent; rest != 0; rest /= 2, square *= square) {
    if (rest % 2 != 0) result *= square;
  }
  return exponent < 0 ? 1 / result : result;
}

}  // namespace penstock::sql::numbers
