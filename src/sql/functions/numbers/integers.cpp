#include <cstdint>
#include <numeric>
#include <string>
#include <utility>

#include "sql/exec/scalar.h"
#include "sql/functions/numbers/numbers.h"
#include "sql/functions/text/characters.h"

namespace penstock::sql {
namespace {

using text::magnitude;
using Integer = Result<std::int64_t>;

std::unexpected<Error> overflow(std::string hint = {}) {
  return fail("the result does not fit in BIGINT", std::move(hint));
}

Integer greatest_common_divisor(std::int64_t left, std::int64_t right) {
  const std::uint64_t divisor = std::gcd(magnitude(left), magnitude(right));
  if (divisor > INT64_MAX) return overflow();
  return static_cast<std::int64_t>(divisor);
}

Integer least_common_multiple(std::int64_t left, std::int64_t right) {
  if (left == 0 || right == 0) return 0;
  const std::uint64_t divisor = std::gcd(magnitude(left), magnitude(right));
  std::int64_t multiple = 0;
  if (__builtin_mul_overflow(magnitude(left) / divisor, magnitude(right), &multiple))
    return overflow();
  return multiple;
}

Integer factorial(std::int64_t count) {
  std::int64_t product = 1;
  for (std::int64_t factor = 2; factor <= count; ++factor) {
    if (__builtin_mul_overflow(product, factor, &product))
      return overflow("20 is the largest argument");
  }
  return product;
}

Integer power(std::int64_t base, std::int64_t exponent) {
  constexpr const char* kHint =
      "write the base as a DOUBLE, such as 10.0; to scale an amount, use evm_format_units";
  if (exponent < 0) return fail("a power of integers cannot have a negative exponent", kHint);
  std::int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result)) return overflow(kHint);
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return overflow(kHint);
  }
  return result;
}

}  // namespace

Kernel integer_power_kernel() { return row_kernel(&power); }

void add_integer_functions(FunctionRegistry& registry) {
  registry.add({.name = "gcd",
                .signature = "gcd(integer, integer)",
                .description = "The greatest common divisor.",
                .example = {"gcd(-4, 6)", "2"},
                .bind = scalar(&greatest_common_divisor)});
  registry.add({.name = "lcm",
                .signature = "lcm(integer, integer)",
                .description = "The least common multiple.",
                .example = {"lcm(-4, 6)", "12"},
                .bind = scalar(&least_common_multiple)});
  registry.add({.name = "factorial",
                .signature = "factorial(integer)",
                .description = "The product of the numbers from 1 to the integer.",
                .example = {"factorial(5)", "120"},
                .bind = scalar(&factorial)});
}

}  // namespace penstock::sql
