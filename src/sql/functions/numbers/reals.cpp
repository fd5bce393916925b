#include <cmath>
#include <limits>
#include <numbers>
#include <optional>
#include <random>
#include <string>

#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/exec/scalar.h"
#include "sql/functions/numbers/numbers.h"

namespace penstock::sql {
namespace {

// One function in both widths, from a generic lambda. Pointers keep the number of loops small.
struct Unary {
  template <class Fn>
  Unary(Fn function) : on_float(function), on_double(function) {}

  float (*on_float)(float);
  double (*on_double)(double);
};

struct Binary {
  template <class Fn>
  Binary(Fn function) : on_float(function), on_double(function) {}

  float (*on_float)(float, float);
  double (*on_double)(double, double);
};

template <class Widths>
std::optional<Binding> bind_real(Call& call, const Widths& function, bool integers_as_float) {
  const std::optional<Type> type = expect_floating(call, call.size(), integers_as_float);
  if (!type) return std::nullopt;
  return Binding{*type,
                 is_double(*type) ? row_kernel(function.on_double) : row_kernel(function.on_float)};
}

BindFunction unary(Unary function) {
  return [function](Call& call) {
    return call.expect_count(1, 1) ? bind_real(call, function, false) : std::nullopt;
  };
}

BindFunction binary(Binary function) {
  return [function](Call& call) {
    return call.expect_count(2, 2) ? bind_real(call, function, true) : std::nullopt;
  };
}

// Comparisons see a NaN's sign, which C libraries choose differently. DataFusion's is positive
// here.
template <class T>
T or_positive_nan(T logarithm) {
  return std::isnan(logarithm) ? std::numeric_limits<T>::quiet_NaN() : logarithm;
}

// A quotient of natural logarithms, as in DataFusion, so log(1000.0) falls just short of 3.
std::optional<Binding> bind_log(Call& call) {
  if (!call.expect_count(1, 2)) return std::nullopt;
  if (call.size() == 1) {
    return bind_real(call, Unary([]<class T>(T x) {
                       return or_positive_nan(std::log(x) / std::numbers::ln10_v<T>);
                     }),
                     true);
  }
  return bind_real(call, Binary([]<class T>(T base, T x) {
                     return or_positive_nan(std::log(x) / std::log(base));
                   }),
                   true);
}

std::optional<Binding> bind_power(Call& call) {
  const auto fits_bigint = [&](std::size_t i) {
    return is_untyped_null(call.type(i)) ||
           (is_integer(call.type(i)) && call.type(i)->id() != arrow::Type::UINT64);
  };
  if (call.size() == 2 && fits_bigint(0) && fits_bigint(1)) {
    if (!call.expect({arrow::int64(), arrow::int64()})) return std::nullopt;
    return Binding{arrow::int64(), integer_power_kernel()};
  }
  return bind_scalar(call, +[](double base, double exponent) { return std::pow(base, exponent); });
}

// These three follow the formulas of DataFusion's platform, which differ from C's in the last
// digit.
template <class T>
T inverse_sinh(T x) {
  const T size = std::abs(x);
  const T result = std::log1p(size + (size / (std::hypot(T{1}, 1 / size) + (1 / size))));
  return std::isfinite(result) ? std::copysign(result, x) : std::asinh(x);
}

template <class T>
T inverse_cosh(T x) {
  const T result = std::log(x + std::sqrt((x * x) - 1));
  return x >= 1 && std::isfinite(result) ? result : std::acosh(x);
}

template <class T>
T inverse_tanh(T x) {
  return std::log1p(2 * x / (1 - x)) / 2;
}

struct Generator {
  std::mt19937_64 engine{(std::uint64_t{std::random_device()()} << 32U) | std::random_device()()};
};

Result<Vector> random_fractions(const Invocation& call) {
  std::mt19937_64& engine = call.context.scratch<Generator>(nullptr).engine;
  return write_rows<double>(
      call, [&](std::int64_t /*row*/) { return static_cast<double>(engine() >> 11U) * 0x1p-53; });
}

void add_unary(FunctionRegistry& registry, const std::string& name, const char* description,
               const char* argument, const char* result, Unary function) {
  registry.add({.name = name,
                .signature = name + "(number)",
                .description = description,
                .example = {fmt::format("{}({})", name, argument), result},
                .bind = unary(function)});
}

void add_powers(FunctionRegistry& registry) {
  registry.add({.name = "power",
                .aliases = {"pow"},
                .signature = "power(base, exponent)",
                .description =
                    "A BIGINT if both are integers, when overflow is an error; otherwise a DOUBLE.",
                .example = {"power(10, 6)", "1000000"},
                .bind = bind_power});
  add_unary(registry, "sqrt", "The square root; NaN below zero.", "2.25", "1.5",
            [](auto x) { return std::sqrt(x); });
  add_unary(registry, "cbrt", "The cube root.", "-8", "-2", [](auto x) { return std::cbrt(x); });
  add_unary(registry, "exp", "e to the power of the number.", "0", "1",
            [](auto x) { return std::exp(x); });
  add_unary(registry, "ln", "The natural logarithm.", "1", "0",
            [](auto x) { return or_positive_nan(std::log(x)); });
  add_unary(registry, "log2", "The logarithm to base 2.", "8", "3",
            [](auto x) { return or_positive_nan(std::log2(x)); });
  add_unary(registry, "log10", "The logarithm to base 10.", "1000", "3",
            [](auto x) { return or_positive_nan(std::log10(x)); });
  registry.add({.name = "log",
                .signature = "log([base,] number)",
                .description = "The logarithm, to base 10 by default. Integers give a FLOAT.",
                .example = {"log(2, 8)", "3"},
                .bind = bind_log});
}

void add_trigonometry(FunctionRegistry& registry) {
  using std::numbers::pi;
  registry.add({.name = "pi",
                .signature = "pi()",
                .description = "The constant π.",
                .example = {"pi()", "3.141592653589793"},
                .bind = [](Call& call) -> std::optional<Binding> {
                  if (!call.expect({})) return std::nullopt;
                  return Binding{arrow::float64(), [](const Invocation& rows) {
                                   return make_constant(rows.type, pi);
                                 }};
                }});
  add_unary(registry, "degrees", "Radians as degrees.", "pi()", "180",
            []<class T>(T x) { return x * static_cast<T>(180 / pi); });
  add_unary(registry, "radians", "Degrees as radians.", "180", "3.141592653589793",
            []<class T>(T x) { return x * (static_cast<T>(pi) / 180); });
  add_unary(registry, "sin", "The sine of an angle in radians.", "0", "0",
            [](auto x) { return std::sin(x); });
  add_unary(registry, "cos", "The cosine of an angle in radians.", "0", "1",
            [](auto x) { return std::cos(x); });
  add_unary(registry, "tan", "The tangent of an angle in radians.", "0", "0",
            [](auto x) { return std::tan(x); });
  add_unary(registry, "cot", "The cotangent of an angle in radians.", "1", "0.6420926159343306",
            [](auto x) { return 1 / std::tan(x); });
  add_unary(registry, "asin", "The inverse sine, in radians.", "0", "0",
            [](auto x) { return std::asin(x); });
  add_unary(registry, "acos", "The inverse cosine, in radians.", "1", "0",
            [](auto x) { return std::acos(x); });
  add_unary(registry, "atan", "The inverse tangent, in radians.", "0", "0",
            [](auto x) { return std::atan(x); });
  registry.add({.name = "atan2",
                .signature = "atan2(y, x)",
                .description = "The angle of the point (x, y), in radians. Integers give a FLOAT.",
                .example = {"atan2(0.0, -1.0)", "3.141592653589793"},
                .bind = binary([]<class T>(T y, T x) { return std::atan2(y, x); })});
  add_unary(registry, "sinh", "The hyperbolic sine.", "0", "0",
            [](auto x) { return std::sinh(x); });
  add_unary(registry, "cosh", "The hyperbolic cosine.", "0", "1",
            [](auto x) { return std::cosh(x); });
  add_unary(registry, "tanh", "The hyperbolic tangent.", "0", "0",
            [](auto x) { return std::tanh(x); });
  add_unary(registry, "asinh", "The inverse hyperbolic sine.", "0", "0",
            [](auto x) { return inverse_sinh(x); });
  add_unary(registry, "acosh", "The inverse hyperbolic cosine.", "1", "0",
            [](auto x) { return inverse_cosh(x); });
  add_unary(registry, "atanh", "The inverse hyperbolic tangent.", "0", "0",
            [](auto x) { return inverse_tanh(x); });
}

}  // namespace

std::optional<Type> expect_floating(Call& call, std::size_t count, bool integers_as_float) {
  bool narrow = true;
  for (std::size_t i = 0; i < count; ++i) {
    const Type& type = call.type(i);
    narrow = narrow && (type->id() == arrow::Type::FLOAT ||
                        (integers_as_float && (is_integer(type) || is_untyped_null(type))));
  }
  Type type = narrow ? arrow::float32() : arrow::float64();
  for (std::size_t i = 0; i < count; ++i) {
    if (!call.coerce(i, type)) return std::nullopt;
  }
  return type;
}

void add_real_functions(FunctionRegistry& registry) {
  const BindFunction sign = unary([]<class T>(T x) {
    if (std::isnan(x)) return x;
    return x == 0 ? T{0} : std::copysign(T{1}, x);
  });
  registry.add({.name = "signum",
                .signature = "signum(number)",
                .description = "-1, 0 or 1, by the number's sign.",
                .example = {"signum(-2.5)", "-1"},
                .bind = [sign](Call& call) {
                  const bool big = call.size() == 1 && is_big(call.type(0));
                  return big && !call.cast(0, arrow::float64()) ? std::nullopt : sign(call);
                }});
  add_powers(registry);
  add_trigonometry(registry);
  registry.add({.name = "isnan",
                .signature = "isnan(number)",
                .description = "Whether the number is NaN.",
                .example = {"isnan(sqrt(-1))", "true"},
                .bind = scalar(+[](double x) { return std::isnan(x); })});
  registry.add({.name = "iszero",
                .signature = "iszero(number)",
                .description = "Whether the number is zero, of either sign.",
                .example = {"iszero(-0.0)", "true"},
                .bind = scalar(+[](double x) { return x == 0; })});
  registry.add(
      {.name = "nanvl",
       .signature = "nanvl(number, fallback)",
       .description = "The number, or the fallback if it is NaN. NULL if either is NULL.",
       .example = {"nanvl(sqrt(-1), 0)", "0"},
       .bind = binary([]<class T>(T x, T fallback) { return std::isnan(x) ? fallback : x; })});
  registry.add({.name = "random",
                .signature = "random()",
                .description = "A new number for each row, from 0 up to but not including 1.",
                .example = {"random() < 1", "true"},
                .is_volatile = true,
                .bind = [](Call& call) -> std::optional<Binding> {
                  if (!call.expect({})) return std::nullopt;
                  return Binding{arrow::float64(), random_fractions};
                }});
}

}  // namespace penstock::sql
