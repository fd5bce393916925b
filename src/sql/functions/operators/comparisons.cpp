#include <algorithm>
#include <bit>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/bind/expr_builder.h"
#include "sql/exec/scalar.h"
#include "sql/exec/text_order.h"
#include "sql/functions/operators/operators.h"
#include "sql/functions/operators/ordering.h"
#include "sql/nested/rules.h"
#include "sql/numbers/beside_text.h"
#include "sql/numbers/rules.h"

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

// The type in which the arguments compare.
std::optional<Type> comparison_type(Call& call) {
  Type type = arrow::null();
  for (std::size_t i = 0; i < call.size(); ++i) {
    Type common = common_type(type, call.type(i));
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
bool make_comparable(Call& call) {
  call.keep_literals_exact();
  numbers::compare_literals_as_written(call.builder(), call.arguments());
  const std::optional<Type> type = comparison_type(call);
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

// A list beside a single value is left as it is, for the message about that.
bool compare_as_numbers(Call& call) {
  return nested::is_nested(call.type(0)) != nested::is_nested(call.type(1)) ||
         numbers::compare_as_numbers(call.builder(), call.span(), call.arguments());
}

// Once here, and not for each row that matches.
bool respell_constants(Call& call) {
  for (ExprPtr& value : call.arguments()) {
    if (!value->is_constant() || !is_text(value->type) || value->value.is_null(0)) continue;
    if (const auto normal = respelled_address(Reader<std::string_view>(value->value)[0])) {
      value = call.builder().constant(make_constant(value->type, std::string_view(*normal)),
                                      value->span);
    }
  }
  return !std::ranges::contains(call.arguments(), nullptr);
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
    if (!compare_as_numbers(call)) return std::nullopt;
    if (nested::is_nested(call.type(0)) || nested::is_nested(call.type(1)))
      return nested::bind_operator(call);
    if (!make_comparable(call) || !respell_constants(call)) return std::nullopt;
    // Equality is quicker to decide than order.
    if (is_text(call.type(0)) && wanted.tests_equality() && wanted.passes_null_on()) {
      return Binding{arrow::boolean(),
                     row_kernel([equal = wanted.has(Order::kEqual)](std::string_view left,
                                                                    std::string_view right) {
                       return same_text(left, right) == equal;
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

// For a list with an item that failed to convert, and is left to fail when a row reaches it.
std::optional<Binding> in_any(Call& call) {
  std::vector<ExprPtr> tests;
  for (const ExprPtr& item : call.arguments() | std::views::drop(1)) {
    tests.push_back(call.builder().apply_operator("=", call.span(), {call.arguments()[0], item}));
  }
  ExprPtr any = call.builder().connective(Expr::Kind::kOr, call.span(), std::move(tests));
  return any ? std::optional(Binding{.rewritten = std::move(any)}) : std::nullopt;
}

// `with_key` gives a value's key to the function that is its second argument.
template <class T, class WithKey>
std::optional<Binding> in_constants(Call& call, WithKey with_key) {
  if (!std::ranges::all_of(call.arguments() | std::views::drop(1), &Expr::is_constant)) {
    return in_any(call);
  }
  using Key =
      std::conditional_t<std::is_same_v<T, std::string_view>, std::string, decltype(set_key(T{}))>;
  auto keys = std::make_shared<absl::flat_hash_set<Key>>();
  std::optional<bool> if_absent = false;
  for (std::size_t i = 1; i < call.size(); ++i) {
    const Reader<T> item(*call.constant(i));
    if (item.is_null(0)) {
      if_absent = std::nullopt;
    } else {
      with_key(item[0], [&](auto key) { return keys->insert(Key(key)).second; });
    }
  }
  return Binding{
      .type = arrow::boolean(),
      .kernel = row_kernel([keys, if_absent, with_key](T value) {
        return with_key(value, [&](auto key) { return keys->contains(key); }) ? true : if_absent;
      }),
      .leading_arguments = 1};
}

template <class T>
std::optional<Binding> in_constants(Call& call) {
  return in_constants<T>(call, [](T value, auto use) { return use(set_key(value)); });
}

std::optional<Binding> in_texts(Call& call) {
  return in_constants<std::string_view>(call, [](std::string_view text, auto use) {
    std::optional<std::string> room;
    return use(compared_form(text, room));
  });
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
  if (!compare_as_numbers(call) || !make_comparable(call)) return std::nullopt;
  const Type type = call.type(0);
  if (is_exact_number(type)) return in_exact_numbers(call);
  if (is_text(type)) return in_texts(call);
  if (is_binary(type)) return in_constants<std::string_view>(call);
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
             "Whether a {} b. Text compares by bytes, an address in any case, and text beside a "
             "number as a number.",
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
