#include <algorithm>
#include <cmath>
#include <optional>

#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/bind/expr_builder.h"
#include "sql/exec/scalar.h"
#include "sql/functions/numbers/numbers.h"
#include "sql/numbers/columns.h"
#include "sql/numbers/exact.h"
#include "sql/numbers/rules.h"

namespace penstock::sql {
namespace {

using numbers::Rounding;

template <class Real>
Real to_whole(Real value, Rounding rounding) {
  switch (rounding) {
    case Rounding::kDown:
      return std::floor(value);
    case Rounding::kUp:
      return std::ceil(value);
    case Rounding::kTowardZero:
      return std::trunc(value);
    default:
      return std::round(value);
  }
}

template <class Real>
Kernel real_kernel(Rounding rounding) {
  return row_kernel([rounding](Real value, std::int64_t places) {
    const Real factor = numbers::real_power_of_ten<Real>(places);
    if (!std::isfinite(value * factor)) return value;
    if (factor == 0) return std::copysign(Real{0}, value);
    return to_whole(value * factor, rounding) / factor;
  });
}

std::optional<Binding> bind_big(Call& call, Rounding rounding) {
  const auto wanted = constant_of<std::int64_t>(*call.arguments()[1]);
  if (!wanted) {
    return call.error(call.span(1),
                      fmt::format("{} of {} needs a constant number of places", call.name(),
                                  type_name(call.type(0))),
                      "CAST the number to DOUBLE if it need not stay exact");
  }
  const DecimalSize size = numbers::size_of(call.type(0));
  const int places =
      static_cast<int>(std::clamp<std::int64_t>(*wanted, -size.precision - 1, size.scale));
  if (places == size.scale) return Binding{.rewritten = call.arguments()[0]};
  const int scale = std::max(places, 0);
  const Type type = numbers::is_older_wide(call.type(0))
                        ? call.type(0)
                        : numbers::capped_decimal_type({size.whole_digits() + 1 + scale, scale},
                                                       kMaxWideDecimalDigits);
  return Binding{type, [=](const Invocation& rows) -> Result<Vector> {
                   numbers::ScaledReader in(rows.arguments[0], places, rounding);
                   const numbers::Rescaler restore_zeros(places, scale);
                   numbers::NumberWriter out(rows.type, rows.size());
                   mpz_class value;
                   for (std::int64_t row = 0; row < rows.size(); ++row) {
                     if (in.is_null(row)) {
                       out.append_null();
                       continue;
                     }
                     value = in[row];
                     restore_zeros(value);
                     if (!out.append_exact(value)) {
                       return rows.fail_at(row, {fmt::format("the result does not fit in {}",
                                                             type_name(rows.type))});
                     }
                   }
                   return out.finish();
                 }};
}

BindFunction rounder(Rounding rounding, std::size_t most_arguments) {
  return [=](Call& call) -> std::optional<Binding> {
    if (!call.expect_count(1, most_arguments)) return std::nullopt;
    if (call.size() == 1) {
      call.arguments().push_back(
          call.builder().constant(make_constant(arrow::int64(), std::int64_t{0}), call.span()));
    }
    if (!call.coerce(1, arrow::int64())) return std::nullopt;
    if (is_big(call.type(0))) return bind_big(call, rounding);
    const std::optional<Type> type = expect_floating(call, 1);
    if (!type) return std::nullopt;
    return Binding{*type,
                   is_double(*type) ? real_kernel<double>(rounding) : real_kernel<float>(rounding)};
  };
}

}  // namespace

void add_rounding(FunctionRegistry& registry) {
  registry.add({.name = "abs",
                .signature = "abs(number)",
                .description = "The number without its sign.",
                .example = {"abs(-3)", "3"},
                .bind = [](Call& call) {
                  return call.expect_count(1, 1) ? numbers::bind_absolute(call) : std::nullopt;
                }});
  registry.add({.name = "round",
                .signature = "round(number[, places])",
                .description = "Rounds halves away from zero. Integers and decimals of up to 76 "
                               "digits become DOUBLE; longer numbers stay exact.",
                .example = {"round(2.567, 2)", "2.57"},
                .bind = rounder(Rounding::kHalfAway, 2)});
  registry.add({.name = "trunc",
                .signature = "trunc(number[, places])",
                .description = "Rounds towards zero. The type is as for round.",
                .example = {"trunc(2.567, 2)", "2.56"},
                .bind = rounder(Rounding::kTowardZero, 2)});
  registry.add({.name = "floor",
                .signature = "floor(number)",
                .description = "Rounds down to a whole number. The type is as for round.",
                .example = {"floor(-1.5)", "-2"},
                .bind = rounder(Rounding::kDown, 1)});
  registry.add({.name = "ceil",
                .signature = "ceil(number)",
                .description = "Rounds up to a whole number. The type is as for round.",
                .example = {"ceil(1.2)", "2"},
                .bind = rounder(Rounding::kUp, 1)});
}

}  // namespace penstock::sql
