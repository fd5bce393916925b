#include <optional>

#include <fmt/format.h>

#include "sql/functions/operators/operators.h"
#include "sql/numbers/rules.h"
#include "sql/temporal/rules.h"

namespace penstock::sql {
namespace {

std::optional<Binding> bind_binary(Call& call) {
  if (temporal::is_temporal(call.type(0)) || temporal::is_temporal(call.type(1))) {
    return temporal::bind_arithmetic(call);
  }
  return numbers::bind_arithmetic(call, call.name()[0]);
}

std::optional<Binding> bind_minus(Call& call) {
  return temporal::is_temporal(call.type(0)) ? temporal::bind_arithmetic(call)
                                             : numbers::bind_negation(call);
}

std::optional<Binding> bind_plus(Call& call) {
  const Type& type = call.type(0);
  if (temporal::is_temporal(type)) return temporal::bind_arithmetic(call);
  if (is_number(type) || is_untyped_null(type)) return Binding{.rewritten = call.arguments()[0]};
  return call.error(call.span(0),
                    fmt::format("arithmetic on {} is not supported", type_name(type)));
}

}  // namespace

void add_arithmetic(FunctionRegistry& registry) {
  registry.add({.name = "+",
                .signature = "number + number",
                .description = "The sum. Overflow is an error.",
                .example = {"1 + 2", "3"},
                .bind = bind_binary});
  registry.add({.name = "-",
                .signature = "number - number",
                .description = "The difference. Overflow is an error.",
                .example = {"1 - 2", "-1"},
                .bind = bind_binary});
  registry.add({.name = "*",
                .signature = "number * number",
                .description = "The product. Overflow is an error.",
                .example = {"3 * 0.5", "1.5"},
                .bind = bind_binary});
  registry.add(
      {.name = "/",
       .signature = "number / number",
       .description =
           "The quotient. Integers drop the fraction, decimals gain 4 places, and 256-bit columns "
           "give 18 places. A zero divisor is an error except in FLOAT and DOUBLE.",
       .example = {"-7 / 2", "-3"},
       .bind = bind_binary});
  registry.add({.name = "%",
                .signature = "number % number",
                .description = "The remainder, with the sign of the dividend.",
                .example = {"-7 % 2", "-1"},
                .bind = bind_binary});
  registry.add({.name = "UNARY -",
                .signature = "-number",
                .description = "The number with the opposite sign.",
                .example = {"-(1 + 2)", "-3"},
                .bind = bind_minus});
  registry.add({.name = "UNARY +",
                .signature = "+number",
                .description = "The number itself.",
                .example = {"+1", "1"},
                .bind = bind_plus});
}

}  // namespace penstock::sql
