#include <cmath>
#include <functional>
#include <limits>

#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/cast.h"
#include "sql/functions/operators/operators.h"
#include "sql/scalar.h"
#include "sql/temporal/rules.h"

namespace penstock::sql {
namespace {

using Integer = Result<std::int64_t>;

std::unexpected<Error> overflow() {
  return fail("the result does not fit in BIGINT", "CAST an operand to DOUBLE if rounding will do");
}

std::unexpected<Error> zero_divisor() {
  return fail("division by zero", "guard the division with CASE");
}

Integer add(std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (__builtin_add_overflow(left, right, &result)) return overflow();
  return result;
}

Integer subtract(std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (__builtin_sub_overflow(left, right, &result)) return overflow();
  return result;
}

Integer multiply(std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(left, right, &result)) return overflow();
  return result;
}

Integer divide(std::int64_t left, std::int64_t right) {
  if (right == 0) return zero_divisor();
  return right == -1 ? subtract(0, left) : left / right;
}

Integer modulo(std::int64_t left, std::int64_t right) {
  if (right == 0) return zero_divisor();
  return right == -1 ? 0 : left % right;
}

std::optional<Type> result_type(Call& call) {
  Type type = arrow::null();
  for (std::size_t i = 0; i < call.size(); ++i) {
    const Type& operand = call.type(i);
    if (!is_number(operand) && !is_untyped_null(operand)) {
      return call.error(call.span(i),
                        fmt::format("arithmetic on {} is not supported", type_name(operand)),
                        is_text(operand) ? "CAST the text to a number, or join texts with ||" : "");
    }
    type = common_type(type, operand);
  }
  return is_untyped_null(type) ? arrow::int64() : type;
}

// Integers of every width are computed as BIGINT, and then checked against their own range.
BindFunction arithmetic(Kernel on_integers, Kernel on_doubles) {
  return [on_integers = std::move(on_integers),
          on_doubles = std::move(on_doubles)](Call& call) -> std::optional<Binding> {
    for (std::size_t i = 0; i < call.size(); ++i) {
      if (temporal::is_temporal(call.type(i))) return temporal::bind_arithmetic(call);
    }
    const std::optional<Type> type = result_type(call);
    if (!type) return std::nullopt;
    Binding computed =
        is_double(*type) ? Binding{*type, on_doubles} : Binding{arrow::int64(), on_integers};
    for (std::size_t i = 0; i < call.size(); ++i) {
      if (!call.cast(i, computed.type)) return std::nullopt;
    }
    if (computed.type->Equals(**type)) return computed;
    return chain(std::move(computed), *bind_cast(arrow::int64(), *type, OnBadValue::kFail));
  };
}

template <Integer (*kOnIntegers)(std::int64_t, std::int64_t), class OnDoubles>
BindFunction binary(OnDoubles on_doubles) {
  return arithmetic(
      row_kernel([](std::int64_t left, std::int64_t right) { return kOnIntegers(left, right); }),
      row_kernel([=](double left, double right) { return on_doubles(left, right); }));
}

}  // namespace

void add_arithmetic(FunctionRegistry& registry) {
  registry.add({.name = "+",
                .signature = "number + number",
                .description = "The sum. Integer overflow is an error.",
                .example = {"1 + 2", "3"},
                .bind = binary<add>(std::plus())});
  registry.add({.name = "-",
                .signature = "number - number",
                .description = "The difference. Integer overflow is an error.",
                .example = {"1 - 2", "-1"},
                .bind = binary<subtract>(std::minus())});
  registry.add({.name = "*",
                .signature = "number * number",
                .description = "The product. Integer overflow is an error.",
                .example = {"3 * 0.5", "1.5"},
                .bind = binary<multiply>(std::multiplies())});
  registry.add(
      {.name = "/",
       .signature = "number / number",
       .description = "The quotient. Integers round towards zero and fail on a zero divisor.",
       .example = {"-7 / 2", "-3"},
       .bind = binary<divide>(std::divides())});
  registry.add(
      {.name = "%",
       .signature = "number % number",
       .description = "The remainder, with the sign of the dividend.",
       .example = {"-7 % 2", "-1"},
       .bind = binary<modulo>([](double left, double right) { return std::fmod(left, right); })});
  registry.add(
      {.name = "UNARY -",
       .signature = "-number",
       .description = "The number with the opposite sign.",
       .example = {"-(1 + 2)", "-3"},
       .bind = arithmetic(row_kernel([](std::int64_t value) { return subtract(0, value); }),
                          row_kernel([](double value) { return -value; }))});
  const Kernel unchanged = [](const Invocation& call) -> Result<Vector> {
    return call.arguments[0];
  };
  registry.add({.name = "UNARY +",
                .signature = "+number",
                .description = "The number itself.",
                .example = {"+1", "1"},
                .bind = arithmetic(unchanged, unchanged)});
}

}  // namespace penstock::sql
