#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/bind/expr_builder.h"
#include "sql/functions/operators/operators.h"
#include "sql/functions/operators/ordering.h"

namespace penstock::sql {
namespace {

std::optional<Binding> stands_for(ExprPtr expr) {
  if (!expr) return std::nullopt;
  return Binding{.rewritten = std::move(expr)};
}

std::optional<Binding> bind_coalesce(Call& call) {
  if (!call.expect_count(1)) return std::nullopt;
  return stands_for(call.builder().coalesce(call.span(), call.arguments()));
}

// Unlike coalesce, DataFusion's nvl knows only booleans, integers, floating numbers and text.
std::optional<Binding> bind_nvl(Call& call) {
  if (!call.expect_count(2, 2)) return std::nullopt;
  const bool any_big = is_big(call.type(0)) || is_big(call.type(1));
  for (std::size_t i = 0; i < call.size(); ++i) {
    const Type type = call.type(i);
    const Type other = call.type(1 - i);
    if (!is_number(type) && !is_text(type) && !is_boolean(type) && !is_untyped_null(type)) {
      return call.error(call.span(i), fmt::format("nvl does not take {}", type_name(type)),
                        "use coalesce");
    }
    if (is_decimal(type) && !any_big && !is_text(other) && !call.cast(i, arrow::float64()))
      return std::nullopt;
    if (is_boolean(type) && (is_number(other) || is_text(other)) && !call.cast(i, arrow::utf8()))
      return std::nullopt;
  }
  if (!call.builder().unify(call.arguments(), "nvl", common_type_or_text)) return std::nullopt;
  return bind_coalesce(call);
}

std::optional<Binding> bind_nvl2(Call& call) {
  if (!call.expect_count(3, 3)) return std::nullopt;
  ExprBuilder& builder = call.builder();
  const std::span<ExprPtr> results = std::span(call.arguments()).subspan(1);
  // In DataFusion the tested value has a say in the type of the result.
  Type type = is_big(call.type(0)) ? nullptr : call.type(0);
  for (const ExprPtr& result : results) {
    if (type) type = common_type_or_text(type, result->type);
  }
  if (type) {
    const ExprBuilder::Guard guard(builder);
    for (ExprPtr& result : results) result = builder.convert(result, type);
  }
  const ExprPtr absent = builder.apply_operator("IS NULL", call.span(0), {call.arguments()[0]});
  return stands_for(builder.choice(call.span(), {absent, results[1], results[0]}));
}

// Each row from `second` where `takes_second` says so, and otherwise from `first`.
template <class Choose>
Result<Vector> blend(const Vector& first, const Vector& second, std::int64_t size,
                     Choose takes_second) {
  const ArrayPtr head = TRY(first.flatten(first.is_constant() ? 1 : size));
  const ArrayPtr tail = TRY(second.flatten(second.is_constant() ? 1 : size));
  std::vector<std::int32_t> slots(size);
  for (std::int64_t row = 0; row < size; ++row) {
    const bool later = takes_second(row);
    const std::int64_t slot = (later ? second : first).is_constant() ? 0 : row;
    slots[row] = static_cast<std::int32_t>(later ? head->length() + slot : slot);
  }
  ArrayPtr both = TRY(arrow::Concatenate({head, tail}));
  return Vector(std::move(both),
                std::make_shared<const std::vector<std::int32_t>>(std::move(slots)));
}

// Gives the arguments one type. Null after a mistake.
Comparer unify_ordered(Call& call) {
  if (!call.builder().unify(call.arguments(), call.name(), common_type_or_number)) return nullptr;
  if (is_untyped_null(call.type(0))) {
    for (std::size_t i = 0; i < call.size(); ++i) call.cast(i, arrow::int64());
  }
  const Comparer compare = comparer_for(call.type(0), call.type(0));
  if (compare == nullptr) {
    call.error(call.span(),
               fmt::format("{} does not take {}", call.name(), type_name(call.type(0))),
               "use CASE");
  }
  return compare;
}

std::optional<Binding> bind_nullif(Call& call) {
  const Comparer compare = call.expect_count(2, 2) ? unify_ordered(call) : nullptr;
  if (compare == nullptr) return std::nullopt;
  return Binding{call.type(0), [compare](const Invocation& rows) -> Result<Vector> {
                   const std::vector<Order> orders =
                       compare(rows.arguments[0], rows.arguments[1], rows.size());
                   if (!std::ranges::contains(orders, Order::kEqual)) return rows.arguments[0];
                   const Vector null = TRY(Vector::null(rows.type));
                   return blend(rows.arguments[0], null, rows.size(),
                                [&](std::int64_t row) { return orders[row] == Order::kEqual; });
                 }};
}

// A value gives way to a later one if their order is `losing`.
BindFunction extreme(Order losing) {
  return [losing](Call& call) -> std::optional<Binding> {
    const Comparer compare = call.expect_count(1) ? unify_ordered(call) : nullptr;
    if (compare == nullptr) return std::nullopt;
    return Binding{call.type(0), [compare, losing](const Invocation& rows) -> Result<Vector> {
                     Vector best = rows.arguments[0];
                     for (const Vector& next : rows.arguments.subspan(1)) {
                       const std::vector<Order> orders = compare(best, next, rows.size());
                       const auto gives_way = [&](std::int64_t row) {
                         return orders[row] == losing || best.is_null(row);
                       };
                       best = TRY(blend(best, next, rows.size(), gives_way));
                     }
                     return best;
                   }};
  };
}

}  // namespace

void add_conditionals(FunctionRegistry& registry) {
  registry.add(
      {.name = "coalesce",
       .signature = "coalesce(a, b, ...)",
       .description = "The first value that is not NULL. Text beside a number becomes a number.",
       .example = {"coalesce(NULL, 2, 3)", "2"},
       .is_lazy = true,
       .bind = bind_coalesce});
  registry.add({.name = "nvl",
                .aliases = {"ifnull"},
                .signature = "nvl(value, fallback)",
                .description = "The value, or the fallback if it is NULL. Decimals become DOUBLE; "
                               "coalesce keeps them exact.",
                .example = {"nvl(NULL, 2)", "2"},
                .is_lazy = true,
                .bind = bind_nvl});
  registry.add({.name = "nvl2",
                .signature = "nvl2(value, if_present, if_null)",
                .description = "One of two results, by whether the value is NULL. All three share "
                               "one type if they can.",
                .example = {"nvl2(NULL, 1, 2)", "2"},
                .is_lazy = true,
                .bind = bind_nvl2});
  registry.add({.name = "nullif",
                .signature = "nullif(a, b)",
                .description = "NULL if a equals b, and otherwise a.",
                .example = {"nullif(0, 0)", "null"},
                .bind = bind_nullif});
  registry.add({.name = "greatest",
                .signature = "greatest(a, b, ...)",
                .description = "The largest value that is not NULL.",
                .example = {"greatest(1, NULL, 3)", "3"},
                .bind = extreme(Order::kLess)});
  registry.add({.name = "least",
                .signature = "least(a, b, ...)",
                .description = "The smallest value that is not NULL.",
                .example = {"least(1, NULL, 3)", "1"},
                .bind = extreme(Order::kGreater)});
}

}  // namespace penstock::sql
