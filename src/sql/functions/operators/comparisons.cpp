#include <algorithm>
#include <bit>
#include <initializer_list>
#include <memory>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/expr.h"
#include "sql/functions/operators/operators.h"
#include "sql/functions/operators/ordering.h"
#include "sql/nested/rules.h"
#include "sql/numbers/rules.h"
#include "sql/scalar.h"

namespace penstock::sql {
namespace {

// The orders for which an operator is true.
class Outcomes {
 public:
  Outcomes(std::initializer_list<Order> orders) {
    for (const Order order : orders) bits_ |= 1U << std::to_underlying(order);
  }

  bool has(Order order) const { return ((bits_ >> std::to_underlying(order)) & 1U) != 0; }
  bool tests_equality() const { return has(Order::kLess) == has(Order::kGreater); }
  bool passes_null_on() const { return !has(Order::kOneIsNull); }

 private:
  unsigned bits_ = 0;
};

bool is_exact_number(const Type& type) { return is_number(type) && !is_floating(type); }

// Such text equals a whole number as text exactly when it does as a number.
bool is_plain_whole_number(const Vector* text) {
  if (text == nullptr || text->is_null(0)) return false;
  std::string_view digits = Reader<std::string_view>(*text)[0];
  if (digits == "0") return true;
  if (digits.starts_with('-')) digits.remove_prefix(1);
  return !digits.empty() && digits[0] != '0' &&
         digits.find_first_not_of("0123456789") == std::string_view::npos;
}

// Whether Turbo compares a big number with text as text or as a number is not known, so only the
// cases where both agree are allowed.
bool may_compare_as_text(const Call& call, bool only_equality) {
  bool any_big = false;
  bool agree = only_equality;
  for (std::size_t i = 0; i < call.size(); ++i) {
    const Type& type = call.type(i);
    any_big = any_big || is_big(type);
    if (is_text(type)) agree = agree && is_plain_whole_number(call.constant(i));
    if (is_number(type)) agree = agree && numbers::size_of(type).scale == 0;
  }
  return !any_big || agree;
}

// The type in which the arguments compare.
std::optional<Type> comparison_type(Call& call, bool only_equality) {
  const auto rule = may_compare_as_text(call, only_equality) ? common_type_or_text : common_type;
  Type type = arrow::null();
  for (std::size_t i = 0; i < call.size(); ++i) {
    Type common = rule(type, call.type(i));
    if (!common && is_exact_number(type) && is_exact_number(call.type(i))) common = type;
    if (!common) {
      return call.error(
          call.span(i),
          fmt::format("cannot compare {} with {}", type_name(type), type_name(call.type(i))),
          "CAST one side, or write a number without quotes; text needs single quotes");
    }
    type = std::move(common);
  }
  if (is_untyped_null(type)) return arrow::int64();
  return type->id() == arrow::Type::FIXED_SIZE_BINARY ? arrow::binary() : type;
}

// Converts the arguments for comparer_for. Exact numbers keep their types, so none overflows.
bool make_comparable(Call& call, bool only_equality) {
  call.keep_literals_exact();
  const std::optional<Type> type = comparison_type(call, only_equality);
  if (!type) return false;
  for (std::size_t i = 0; i < call.size(); ++i) {
    Type to = *type;
    if (is_exact_number(to) && is_exact_number(call.type(i))) {
      const bool small = is_integer(call.type(i)) && call.type(i)->id() != arrow::Type::UINT64;
      to = small ? arrow::int64() : call.type(i);
    } else if (is_decimal(to) && is_floating(call.type(i))) {
      to = numbers::decimal_type({numbers::kDecimal256Digits, numbers::size_of(to).scale});
    }
    if (!call.cast(i, to)) return false;
  }
  if (comparer_for(call.type(0), call.type(1)) != nullptr) return true;
  call.error(call.span(), fmt::format("comparing {} is not supported", type_name(*type)));
  return false;
}

Kernel comparison_kernel(Comparer compare, Outcomes wanted) {
  return [compare, wanted](const Invocation& call) {
    Writer<bool> result(call.type, call.size());
    for (const Order order : compare(call.arguments[0], call.arguments[1], call.size())) {
      if (order >= Order::kOneIsNull && wanted.passes_null_on()) {
        result.append_null();
      } else {
        result.append(wanted.has(order));
      }
    }
    return result.finish();
  };
}

BindFunction comparison(Outcomes wanted) {
  return [wanted](Call& call) -> std::optional<Binding> {
    if (nested::is_nested(call.type(0)) || nested::is_nested(call.type(1)))
      return nested::bind_operator(call);
    if (!make_comparable(call, wanted.tests_equality())) return std::nullopt;
    // Texts of different lengths are unequal without a look at their bytes.
    if (is_text(call.type(0)) && wanted.tests_equality() && wanted.passes_null_on()) {
      return Binding{arrow::boolean(),
                     row_kernel([equal = wanted.has(Order::kEqual)](std::string_view left,
                                                                    std::string_view right) {
                       return (left == right) == equal;
                     })};
    }
    return Binding{arrow::boolean(),
                   comparison_kernel(comparer_for(call.type(0), call.type(1)), wanted)};
  };
}

std::string_view set_key(std::string_view value) { return value; }
std::int64_t set_key(std::int64_t value) { return value; }
std::int64_t set_key(std::int32_t value) { return value; }
std::int64_t set_key(bool value) { return value ? 1 : 0; }
std::int64_t set_key(double value) { return std::bit_cast<std::int64_t>(value); }
auto set_key(const WideInteger& value) { return std::pair(value.negative, value.bits.limbs); }

auto set_key(const IntervalFields& value) {
  return set_key(WideInteger{
      false,
      {{static_cast<std::uint64_t>(value.months), static_cast<std::uint64_t>(value.days),
        static_cast<std::uint64_t>(value.nanoseconds)}}});
}

template <class T>
Binding in_constants(const Call& call) {
  using Key =
      std::conditional_t<std::is_same_v<T, std::string_view>, std::string, decltype(set_key(T{}))>;
  auto keys = std::make_shared<absl::flat_hash_set<Key>>();
  std::optional<bool> if_absent = false;
  for (std::size_t i = 1; i < call.size(); ++i) {
    const Reader<T> item(*call.constant(i));
    if (item.is_null(0)) {
      if_absent = std::nullopt;
    } else {
      keys->insert(Key(set_key(item[0])));
    }
  }
  return {.type = arrow::boolean(),
          .kernel = row_kernel([keys, if_absent](T value) {
            return keys->contains(set_key(value)) ? true : if_absent;
          }),
          .leading_arguments = 1};
}

// Gives exact numbers of several types one form in which equal values have equal bytes.
std::optional<Binding> in_exact_numbers(Call& call) {
  bool all_bigint = true;
  bool all_whole = true;
  int scale = 0;
  for (const ExprPtr& argument : call.arguments()) {
    const Type& type = argument->type;
    all_bigint = all_bigint && type->id() == arrow::Type::INT64;
    all_whole = all_whole && (is_integer(type) || is_wide(type));
    scale = std::max(scale, numbers::size_of(type).scale);
  }
  if (all_bigint) return in_constants<std::int64_t>(call);
  const Type to = all_whole ? int256_type() : wide_decimal_type({kMaxWideDecimalDigits, scale});
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!(all_whole && is_wide(call.type(i))) && !call.cast(i, to)) return std::nullopt;
  }
  return all_whole ? in_constants<WideInteger>(call) : in_constants<std::string_view>(call);
}

// The binder calls this only with a list of constants that are not nested.
std::optional<Binding> bind_in(Call& call) {
  if (!make_comparable(call, true)) return std::nullopt;
  const Type type = call.type(0);
  if (is_exact_number(type)) return in_exact_numbers(call);
  if (is_text(type) || is_binary(type)) return in_constants<std::string_view>(call);
  if (is_boolean(type)) return in_constants<bool>(call);
  if (is_double(type)) return in_constants<double>(call);
  if (type->id() == arrow::Type::INTERVAL_MONTH_DAY_NANO) return in_constants<IntervalFields>(call);
  return type->byte_width() == 4 ? in_constants<std::int32_t>(call)
                                 : in_constants<std::int64_t>(call);
}

}  // namespace

void add_comparisons(FunctionRegistry& registry) {
  using enum Order;
  const auto add = [&](const std::string& symbol, std::string_view meaning, Outcomes wanted) {
    registry.add(
        {.name = symbol,
         .signature = fmt::format("a {} b", symbol),
         .description = fmt::format(
             "Whether a {} b. Text compares by bytes, and a number beside text becomes text.",
             meaning),
         .example = {fmt::format("1 {} 2", symbol), fmt::to_string(wanted.has(kLess))},
         .bind = comparison(wanted)});
  };
  add("=", "equals", {kEqual});
  add("<>", "differs from", {kLess, kGreater});
  add("<", "is less than", {kLess});
  add("<=", "is at most", {kLess, kEqual});
  add(">", "is greater than", {kGreater});
  add(">=", "is at least", {kEqual, kGreater});
  registry.add({.name = "IS DISTINCT FROM",
                .signature = "a IS [NOT] DISTINCT FROM b",
                .description = "Like <>, but NULL counts as a value, so the answer is never NULL.",
                .example = {"1 IS DISTINCT FROM NULL", "true"},
                .bind = comparison({kLess, kGreater, kOneIsNull})});
  registry.add({.name = "IN",
                .signature = "value [NOT] IN (a, b, ...)",
                .description = "Whether the value equals an item; NULL if not and an item is NULL.",
                .example = {"2 IN (1, 2, 3)", "true"},
                .bind = bind_in});
}

}  // namespace penstock::sql
