#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/wide/wide_int.h"
#include "sql/bind/expr_builder.h"
#include "sql/exec/scalar.h"
#include "sql/functions/numbers/numbers.h"
#include "sql/numbers/columns.h"
#include "sql/numbers/exact.h"
#include "sql/numbers/rules.h"

namespace penstock::sql {
namespace {

// ERC-20 keeps a token's decimals in one byte.
constexpr int kMostTokenDecimals = 255;
constexpr int kPlacesForVaryingDecimals = 36;

Type older_type(bool is_signed) { return wide_type(is_signed, WideDivision::kTruncating); }

// Demands a whole number, or text that should hold one.
bool expect_whole(Call& call, std::size_t argument) {
  ExprPtr& value = call.arguments()[argument];
  if (value->exact) value = value->exact;
  const Type& type = value->type;
  if (is_text(type) || is_untyped_null(type) ||
      (is_number(type) && numbers::size_of(type).scale == 0))
    return true;
  call.error(call.span(argument),
             fmt::format("{} needs a whole number or its digits as text here, not {}", call.name(),
                         type_name(type)),
             "convert it with CAST(... AS DECIMAL(78, 0))");
  return false;
}

bool expect_older(Call& call, std::size_t count, bool is_signed) {
  if (!call.expect_count(count, count)) return false;
  for (std::size_t i = 0; i < count; ++i) {
    if (!expect_whole(call, i) || !call.cast(i, older_type(is_signed))) return false;
  }
  return true;
}

Result<Vector> first_argument(const Invocation& call) { return call.arguments[0]; }

BindFunction older_conversion(bool is_signed) {
  return [is_signed](Call& call) -> std::optional<Binding> {
    if (!expect_older(call, 1, is_signed)) return std::nullopt;
    return Binding{call.type(0), numbers::refusing_nulls(first_argument)};
  };
}

BindFunction older_unary(std::optional<Binding> (*bind)(Call&)) {
  return [bind](Call& call) {
    std::optional<Binding> binding = expect_older(call, 1, true) ? bind(call) : std::nullopt;
    if (binding) binding->kernel = numbers::refusing_nulls(std::move(binding->kernel));
    return binding;
  };
}

void add_older_family(FunctionRegistry& registry, bool is_signed) {
  const std::string prefix = is_signed ? "i256" : "u256";
  registry.add({.name = "to_" + prefix,
                .signature = fmt::format("to_{}(value)", prefix),
                .description = fmt::format("{} 256-bit integer, on which / drops the fraction, "
                                           "from an integer or decimal digits. NULL is an error.",
                                           is_signed ? "A signed" : "An unsigned"),
                .example = {fmt::format("to_{0}('7') / to_{0}(2)", prefix), R"("3")"},
                .bind = older_conversion(is_signed)});
  registry.add({.name = prefix + "_to_string",
                .signature = prefix + "_to_string(value)",
                .description = "The decimal digits.",
                .example = {fmt::format("{0}_to_string(to_{0}(7))", prefix), R"("7")"},
                .bind = [is_signed](Call& call) {
                  return expect_older(call, 1, is_signed)
                             ? bind_cast(call.type(0), arrow::utf8(), OnBadValue::kFail)
                             : std::nullopt;
                }});
  struct Operation {
    const char* name;
    char symbol;
    const char* meaning;
    int example;
  };
  constexpr auto kOperations = std::to_array<Operation>({
      {"add", '+', "The sum. Overflow", 9},
      {"sub", '-', "The difference. A result out of range", 5},
      {"mul", '*', "The product. Overflow", 14},
      {"div", '/', "The quotient, without its fraction. A zero divisor", 3},
      {"mod", '%', "The remainder. A zero divisor", 1},
  });
  for (const Operation& operation : kOperations) {
    const std::string name = fmt::format("{}_{}", prefix, operation.name);
    registry.add({.name = name,
                  .signature = name + "(a, b)",
                  .description = fmt::format("{} or a NULL is an error.", operation.meaning),
                  .example = {fmt::format("{0}(to_{1}(7), to_{1}(2))", name, prefix),
                              fmt::format(R"("{}")", operation.example)},
                  .bind = [is_signed, symbol = operation.symbol](Call& call) {
                    return expect_older(call, 2, is_signed) ? numbers::bind_arithmetic(call, symbol)
                                                            : std::nullopt;
                  }});
  }
}

std::optional<Binding> bind_to_int64(Call& call) {
  if (!call.expect_count(1, 1) || !expect_whole(call, 0)) return std::nullopt;
  if (!is_wide(call.type(0)) && !call.cast(0, int256_type())) return std::nullopt;
  return Binding{arrow::int64(),
                 row_kernel([](const WideInteger& value) -> Result<std::optional<std::int64_t>> {
                   const auto low = static_cast<std::int64_t>(value.bits.limbs[0]);
                   if (value == WideInteger::from(low)) return low;
                   if (value.negative || value.bits > Uint256{{UINT64_MAX}}) return std::nullopt;
                   return fail(
                       fmt::format("{} does not fit in BIGINT, and Turbo would turn it negative",
                                   value.to_decimal()),
                       "TRY_CAST(... AS BIGINT) gives NULL for every value out of range");
                 })};
}

std::optional<std::int64_t> constant_integer(Call& call, std::size_t argument) {
  if (!call.coerce(argument, arrow::int64())) return std::nullopt;
  if (const auto value = constant_of<std::int64_t>(*call.arguments()[argument])) return value;
  return call.error(call.span(argument),
                    fmt::format("{} needs a constant integer here", call.name()));
}

BindFunction wide_decimal_from_text(OnBadValue policy) {
  return [policy](Call& call) -> std::optional<Binding> {
    if (!call.expect_count(3, 3) || !call.coerce(0, arrow::utf8())) return std::nullopt;
    const auto precision = constant_integer(call, 1);
    const auto scale = constant_integer(call, 2);
    if (!precision || !scale) return std::nullopt;
    const Result<Type> type =
        numbers::cast_target({.name = "DECIMAL", .parameters = {*precision, *scale}});
    if (!type) return call.error(call.span(), type.error().message, type.error().hint);
    return bind_cast(arrow::utf8(), wide_decimal_type(numbers::size_of(*type)), policy);
  };
}

std::optional<Binding> bind_wide_decimal_to_text(Call& call) {
  if (!call.expect_count(1, 1)) return std::nullopt;
  const Type& type = call.type(0);
  if (!is_big(type) && !is_decimal(type) && !is_untyped_null(type)) {
    return call.error(call.span(0),
                      fmt::format("{} needs a decimal here, not {}", call.name(), type_name(type)),
                      "use CAST(... AS TEXT)");
  }
  return bind_cast(type, arrow::utf8(), OnBadValue::kFail);
}

Error bad_decimals(std::int64_t decimals) {
  return {fmt::format("a token cannot have {} decimals", decimals),
          fmt::format("give 0 to {}", kMostTokenDecimals)};
}

Result<Vector> format_units(const Invocation& call) {
  const int scale = numbers::size_of(call.type).scale;
  numbers::ScaledReader amounts(call.arguments[0], scale);
  const Reader<std::int64_t> decimals(call.arguments[1]);
  numbers::NumberWriter out(call.type, call.size());
  mpz_class value;
  mpz_class unit = 1;
  std::int64_t unit_decimals = 0;
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (amounts.is_null(row) || decimals.is_null(row)) {
      out.append_null();
      continue;
    }
    if (decimals[row] != unit_decimals) {
      unit_decimals = decimals[row];
      if (unit_decimals < 0 || unit_decimals > kMostTokenDecimals)
        return call.fail_at(row, bad_decimals(unit_decimals));
      unit = numbers::power_of_ten(static_cast<int>(unit_decimals));
    }
    value = amounts[row];
    const bool exact = mpz_divisible_p(value.get_mpz_t(), unit.get_mpz_t()) != 0;
    value /= unit;
    if (!exact || !out.append_exact(value)) {
      return call.fail_at(row, {fmt::format("an amount with {} decimals does not fit in {}",
                                            unit_decimals, type_name(call.type)),
                                "filter such tokens out, or give their decimals as a constant"});
    }
  }
  return out.finish();
}

std::optional<Binding> bind_format_units(Call& call) {
  if (!call.expect_count(2, 2) || !expect_whole(call, 0) || !call.coerce(1, arrow::int64()))
    return std::nullopt;
  if (!is_number(call.type(0)) &&
      !call.cast(0, numbers::decimal_type({numbers::kWideIntegerDigits, 0})))
    return std::nullopt;
  int scale = kPlacesForVaryingDecimals;
  if (const auto decimals = constant_of<std::int64_t>(*call.arguments()[1])) {
    if (*decimals < 0 || *decimals > kMostTokenDecimals) {
      const Error error = bad_decimals(*decimals);
      return call.error(call.span(1), error.message, error.hint);
    }
    scale = static_cast<int>(*decimals);
  }
  const int whole_digits =
      std::max(numbers::size_of(call.type(0)).precision, numbers::kWideIntegerDigits);
  return Binding{numbers::capped_decimal_type({whole_digits + scale, scale}, kMaxWideDecimalDigits),
                 format_units};
}

}  // namespace

void add_big_number_functions(FunctionRegistry& registry) {
  registry.add({.name = "evm_format_units",
                .signature = "evm_format_units(amount, decimals)",
                .description = "The amount divided by 10^decimals, as an exact decimal. It has "
                               "that many places, or 36 if decimals is not a constant.",
                .example = {"evm_format_units('1500000', 6)", R"("1.500000")"},
                .bind = bind_format_units});
  registry.add({.name = "to_decimal_arb_from_string",
                .signature = "to_decimal_arb_from_string(text, precision, scale)",
                .description = "Reads a decimal of up to 1,000 digits. Bad text is an error.",
                .example = {"to_decimal_arb_from_string('1.5', 80, 2)", R"("1.50")"},
                .bind = wide_decimal_from_text(OnBadValue::kFail)});
  registry.add({.name = "try_to_decimal_arb_from_string",
                .signature = "try_to_decimal_arb_from_string(text, precision, scale)",
                .description = "Reads a decimal of up to 1,000 digits. Bad text gives NULL.",
                .example = {"try_to_decimal_arb_from_string('0x1', 80, 2)", "null"},
                .bind = wide_decimal_from_text(OnBadValue::kGiveNull)});
  registry.add({.name = "decimal_arb_to_string",
                .signature = "decimal_arb_to_string(decimal)",
                .description = "The decimal as text, with all its places.",
                .example = {"decimal_arb_to_string(CAST(1.5 AS DECIMAL(80, 2)))", R"("1.50")"},
                .bind = bind_wide_decimal_to_text});
  add_older_family(registry, false);
  add_older_family(registry, true);
  registry.add({.name = "i256_neg",
                .signature = "i256_neg(value)",
                .description = "The value with the opposite sign. NULL is an error.",
                .example = {"i256_neg(to_i256(7))", R"("-7")"},
                .bind = older_unary(numbers::bind_negation)});
  registry.add({.name = "i256_abs",
                .signature = "i256_abs(value)",
                .description = "The value without its sign. NULL is an error.",
                .example = {"i256_abs(to_i256(-7))", R"("7")"},
                .bind = older_unary(numbers::bind_absolute)});
  registry.add({.name = "to_int64",
                .signature = "to_int64(value)",
                .description = "A 256-bit integer as a BIGINT; NULL if out of range. From 2^63 to "
                               "2^64 - 1, where Turbo wraps, it is an error.",
                .example = {"to_int64(to_i256('-7'))", "-7"},
                .bind = bind_to_int64});
}

}  // namespace penstock::sql
