#include <algorithm>
#include <cmath>
#include <utility>

#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include "base/wide/wide_int.h"
#include "sql/expr.h"
#include "sql/numbers/beside_text.h"
#include "sql/numbers/columns.h"
#include "sql/numbers/exact.h"
#include "sql/numbers/rules.h"

namespace penstock::sql::numbers {
namespace {

constexpr int kBigQuotientPlaces = 18;
constexpr int kExtraQuotientPlaces = 4;

Error overflow(const Type& type) {
  return {fmt::format("the result does not fit in {}", type_name(type)),
          is_big(type) && !is_wide(type)
              ? "round the operands, or CAST them to DOUBLE"
              : "CAST an operand to a wider type: DECIMAL(78, 0) is exact, and DOUBLE rounds"};
}

Error zero_divisor() {
  return {"division by zero", "guard the division with CASE, or divide by nullif(divisor, 0)"};
}

bool divides(char symbol) { return symbol == '/' || symbol == '%'; }

// False on overflow.
bool compute(char symbol, Int128 left, Int128 right, Int128& result) {
  switch (symbol) {
    case '+':
      result = left + right;
      return true;
    case '-':
      result = left - right;
      return true;
    case '*':
      return !__builtin_mul_overflow(left, right, &result);
    case '/':
      result = left / right;
      return true;
    default:
      result = left % right;
      return true;
  }
}

double compute(char symbol, double left, double right) {
  switch (symbol) {
    case '+':
      return left + right;
    case '-':
      return left - right;
    case '*':
      return left * right;
    case '/':
      return left / right;
    default:
      return std::fmod(left, right);
  }
}

void compute_in_place(char symbol, mpz_class& left, const mpz_class& right, Rounding rounding) {
  switch (symbol) {
    case '+':
      left += right;
      break;
    case '-':
      left -= right;
      break;
    case '*':
      left *= right;
      break;
    case '/':
      divide(left, right, rounding);
      break;
    default:
      left %= right;
  }
}

Result<Vector> on_integers(char symbol, const Invocation& call) {
  const NumberReader left(call.arguments[0]);
  const NumberReader right(call.arguments[1]);
  NumberWriter out(call.type, call.size());
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (left.is_null(row) || right.is_null(row)) {
      out.append_null();
      continue;
    }
    const Int128 second = right.integer(row);
    if (second == 0 && divides(symbol)) return call.fail_at(row, zero_divisor());
    Int128 result = 0;
    if (!compute(symbol, left.integer(row), second, result) || !out.append_integer(result)) {
      return call.fail_at(row, overflow(call.type));
    }
  }
  return out.finish();
}

// A DOUBLE has enough spare digits that rounding its result to FLOAT equals computing in FLOAT.
Result<Vector> on_reals(char symbol, const Invocation& call) {
  const NumberReader left(call.arguments[0]);
  const NumberReader right(call.arguments[1]);
  NumberWriter out(call.type, call.size());
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (left.is_null(row) || right.is_null(row)) {
      out.append_null();
    } else {
      out.append_real(compute(symbol, left.real(row), right.real(row)));
    }
  }
  return out.finish();
}

Result<Vector> on_exact(char symbol, const Invocation& call) {
  const int scale = size_of(call.type).scale;
  // The scales at which an operation on integers gives a result at `scale`.
  const int right_scale =
      symbol == '*' || symbol == '/' ? size_of(call.arguments[1].type()).scale : scale;
  int left_scale = scale;
  if (symbol == '*') left_scale -= right_scale;
  if (symbol == '/') left_scale += right_scale;
  const Rounding rounding =
      wide_decimal_size(*call.type) ? Rounding::kHalfEven : Rounding::kTowardZero;

  ScaledReader left(call.arguments[0], left_scale);
  ScaledReader right(call.arguments[1], right_scale);
  NumberWriter out(call.type, call.size());
  mpz_class result;
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (left.is_null(row) || right.is_null(row)) {
      out.append_null();
      continue;
    }
    const mpz_class& second = right[row];
    if (second == 0 && divides(symbol)) return call.fail_at(row, zero_divisor());
    result = left[row];
    compute_in_place(symbol, result, second, rounding);
    if (!out.append_exact(result)) return call.fail_at(row, overflow(call.type));
  }
  return out.finish();
}

Result<Vector> change_signs(bool only_negative, const Invocation& call) {
  const NumberReader in(call.arguments[0]);
  NumberWriter out(call.type, call.size());
  const bool floating = is_floating(call.type);
  mpz_class value;
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (in.is_null(row)) {
      out.append_null();
    } else if (floating) {
      out.append_real(only_negative ? std::abs(in.real(row)) : -in.real(row));
    } else {
      in.exact(row, value);
      if (!only_negative || value < 0) value = -value;
      if (!out.append_exact(value)) return call.fail_at(row, overflow(call.type));
    }
  }
  return out.finish();
}

// Checks that the operands are numbers, and gives a bare NULL the type of its neighbour.
bool settle_operands(Call& call, const Type& if_all_null) {
  call.keep_literals_exact();
  if (std::ranges::any_of(call.arguments(), is_decimal, &Expr::type)) {
    for (ExprPtr& value : call.arguments()) value = exact_if_long(call.builder(), value);
  }
  Type known = if_all_null;
  for (std::size_t i = 0; i < call.size(); ++i) {
    const Type& type = call.type(i);
    if (is_untyped_null(type)) continue;
    if (!is_number(type)) {
      call.error(call.span(i), fmt::format("arithmetic on {} is not supported", type_name(type)),
                 is_text(type) ? "CAST the text to a number, or join texts with ||" : "");
      return false;
    }
    known = type;
  }
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (is_untyped_null(call.type(i)) && !call.cast(i, known)) return false;
  }
  return true;
}

// Unlike in a comparison, a signed operand decides the type however narrow it is.
Type integer_result(const Type& left, const Type& right) {
  const auto rank = [](const Type& type) {
    return std::pair(arrow::is_signed_integer(type->id()), type->byte_width());
  };
  return rank(left) > rank(right) ? left : right;
}

DecimalSize decimal_result(char symbol, DecimalSize left, DecimalSize right, int most) {
  if (symbol == '*') return {left.precision + right.precision + 1, left.scale + right.scale};
  if (symbol == '/') {
    const int scale = most > kDecimal256Digits ? std::max(left.scale, kBigQuotientPlaces)
                                               : std::min(left.scale + kExtraQuotientPlaces, most);
    return {left.whole_digits() + right.scale + scale, scale};
  }
  const int scale = std::max(left.scale, right.scale);
  if (symbol == '%') return {std::min(left.whole_digits(), right.whole_digits()) + scale, scale};
  return {std::max(left.whole_digits(), right.whole_digits()) + 1 + scale, scale};
}

std::optional<Binding> bind_older_wide(Call& call, char symbol, Kernel kernel) {
  const Type type = own_common_type(call.type(0), call.type(1));
  if (!type) {
    return call.error(call.span(), "what to_u256 and to_i256 give combines only with whole numbers",
                      "write CAST(... AS DECIMAL(78, 0)) in their place");
  }
  if (symbol == '/' && wide_division(*type) == WideDivision::kUnsettled) {
    return call.error(
        call.span(),
        "this division mixes to_u256 or to_i256, which drop the fraction, with a value that keeps "
        "18 places",
        "to drop it, write to_u256(a) / to_u256(b); to keep it, CAST both sides to DECIMAL(78, 0)");
  }
  return Binding{type, refusing_nulls(std::move(kernel))};
}

}  // namespace

std::optional<Binding> bind_arithmetic(Call& call, char symbol) {
  if (symbol == '/' && is_older_wide(call.type(0)) && is_floating(call.type(1))) {
    return call.error(call.span(),
                      "what to_u256 and to_i256 give drops the fraction, which a DOUBLE would keep",
                      "to keep it, write evm_format_units(amount, decimals); to drop it, write the "
                      "divisor in plain digits");
  }
  if (!settle_operands(call, arrow::int64())) return std::nullopt;
  const Type left = call.type(0);
  const Type right = call.type(1);
  if (is_integer(left) && is_integer(right)) {
    return Binding{integer_result(left, right),
                   [symbol](const Invocation& rows) { return on_integers(symbol, rows); }};
  }
  if (is_floating(left) || is_floating(right)) {
    if (is_big(left) || is_big(right)) {
      return call.error(
          call.span(), fmt::format("arithmetic mixes {} and {}", type_name(left), type_name(right)),
          "evm_format_units(amount, decimals) scales exactly; otherwise CAST both to DECIMAL, or "
          "to DOUBLE if rounding will do");
    }
    const Type type = is_double(left) || is_double(right) ? arrow::float64() : arrow::float32();
    if (!call.cast(0, type) || !call.cast(1, type)) return std::nullopt;
    return Binding{type, [symbol](const Invocation& rows) { return on_reals(symbol, rows); }};
  }
  Kernel kernel = [symbol](const Invocation& rows) { return on_exact(symbol, rows); };
  if (is_older_wide(left) || is_older_wide(right))
    return bind_older_wide(call, symbol, std::move(kernel));
  const int most = most_digits(left, right);
  const DecimalSize size = decimal_result(symbol, size_of(left), size_of(right), most);
  if (size.scale > most) {
    return call.error(call.span(),
                      fmt::format("the product would have {} decimal places, and the limit is {}",
                                  size.scale, most),
                      "CAST an operand to a decimal with fewer places or more digits");
  }
  return Binding{capped_decimal_type(size, most), std::move(kernel)};
}

std::optional<Binding> bind_negation(Call& call) {
  if (!settle_operands(call, arrow::int64())) return std::nullopt;
  Type type = call.type(0);
  if (arrow::is_unsigned_integer(type->id())) {
    return call.error(call.span(), fmt::format("cannot negate {}", type_name(type)),
                      "CAST it to BIGINT or DECIMAL(20, 0)");
  }
  if (is_wide(type)) {
    type =
        is_older_wide(type) ? wide_type(true, *wide_division(*type)) : decimal_type(size_of(type));
  }
  return Binding{type, [](const Invocation& rows) { return change_signs(false, rows); }};
}

std::optional<Binding> bind_absolute(Call& call) {
  if (!settle_operands(call, arrow::float64())) return std::nullopt;
  const Type& type = call.type(0);
  return Binding{is_wide(type) && !is_older_wide(type) ? uint256_type() : type,
                 [](const Invocation& rows) { return change_signs(true, rows); }};
}

Kernel refusing_nulls(Kernel kernel) {
  return [kernel = std::move(kernel)](const Invocation& call) -> Result<Vector> {
    for (const Vector& argument : call.arguments) {
      const RawReader values(argument);
      for (std::int64_t row = 0; row < call.size(); ++row) {
        if (!values.is_null(row)) continue;
        return call.fail_at(
            row,
            {"to_u256, to_i256 and arithmetic on their results do not take NULL",
             "filter such rows out, or use CAST(... AS DECIMAL(78, 0)), which passes NULL on"});
      }
    }
    return kernel(call);
  };
}

}  // namespace penstock::sql::numbers
