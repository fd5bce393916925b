#include <bit>
#include <compare>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/functions/operators/operators.h"
#include "sql/scalar.h"

namespace penstock::sql {
namespace {

// The outcomes of a three-way comparison for which an operator is true.
struct Outcomes {
  bool less = false;
  bool equal = false;
  bool greater = false;
};

std::nullopt_t refuse_mixture(Call& call, std::size_t argument, const Type& others) {
  return call.error(
      call.span(argument),
      fmt::format("cannot compare {} with {}", type_name(others), type_name(call.type(argument))),
      "CAST one side; text is written in single quotes, and numbers without");
}

// Converts the arguments so that one Reader type reads them all, and returns their type. Signed and
// unsigned 256-bit values stay as they are, since neither type holds the other.
std::optional<Type> make_comparable(Call& call) {
  call.keep_literals_exact();
  Type type = arrow::null();
  for (std::size_t i = 0; i < call.size(); ++i) {
    Type common = is_wide(type) && is_wide(call.type(i)) ? type : common_type(type, call.type(i));
    if (!common) return refuse_mixture(call, i, type);
    type = std::move(common);
  }
  if (is_wide(type)) type = int256_type();
  if (is_integer(type) || is_untyped_null(type)) type = arrow::int64();
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!is_wide(call.type(i)) && !call.cast(i, type)) return std::nullopt;
  }
  return type;
}

// Calls `make` with a value of the C++ type that the arguments are read as.
template <class Make>
std::optional<Binding> bind_by_type(Call& call, Make make) {
  const std::optional<Type> type = make_comparable(call);
  if (!type) return std::nullopt;
  if (is_text(*type)) return make(std::string_view{});
  if (is_integer(*type)) return make(std::int64_t{});
  if (is_double(*type)) return make(double{});
  if (is_boolean(*type)) return make(bool{});
  if (is_wide(*type)) return make(WideInteger{});
  return call.error(call.span(), fmt::format("comparing {} is not supported", type_name(*type)));
}

template <class T>
Kernel comparison_kernel(Outcomes wanted) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    // Texts of different lengths are unequal without a look at their bytes.
    if (wanted.less == wanted.greater) {
      return row_kernel([wanted](T left, T right) { return (left == right) == wanted.equal; });
    }
  }
  // As in DataFusion, doubles have IEEE 754's total order: NaN equals NaN and exceeds infinity.
  return row_kernel([wanted](T left, T right) {
    const std::strong_ordering order = std::strong_order(left, right);
    return (wanted.less && order < 0) || (wanted.equal && order == 0) ||
           (wanted.greater && order > 0);
  });
}

BindFunction comparison(Outcomes wanted) {
  return [wanted](Call& call) {
    return bind_by_type(
        call, [&]<class T>(T) { return Binding{arrow::boolean(), comparison_kernel<T>(wanted)}; });
  };
}

std::string_view set_key(std::string_view value) { return value; }
std::int64_t set_key(std::int64_t value) { return value; }
std::int64_t set_key(bool value) { return value ? 1 : 0; }
std::int64_t set_key(double value) { return std::bit_cast<std::int64_t>(value); }
auto set_key(const WideInteger& value) { return std::pair(value.negative, value.bits.limbs); }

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

}  // namespace

void add_comparisons(FunctionRegistry& registry) {
  const auto add = [&](const std::string& symbol, std::string_view meaning, Outcomes wanted) {
    registry.add({.name = symbol,
                  .signature = fmt::format("a {} b", symbol),
                  .description = fmt::format("Whether a {} b. Text compares by bytes.", meaning),
                  .example = {fmt::format("1 {} 2", symbol), fmt::to_string(wanted.less)},
                  .bind = comparison(wanted)});
  };
  add("=", "equals", {.equal = true});
  add("<>", "differs from", {.less = true, .greater = true});
  add("<", "is less than", {.less = true});
  add("<=", "is at most", {.less = true, .equal = true});
  add(">", "is greater than", {.greater = true});
  add(">=", "is at least", {.equal = true, .greater = true});

  // The binder calls this only with a list of constants.
  registry.add({.name = "IN",
                .signature = "value [NOT] IN (a, b, ...)",
                .description = "Whether the value equals an item; NULL if not and an item is NULL.",
                .example = {"2 IN (1, 2, 3)", "true"},
                .bind = [](Call& call) {
                  return bind_by_type(call, [&]<class T>(T) { return in_constants<T>(call); });
                }});
}

}  // namespace penstock::sql
