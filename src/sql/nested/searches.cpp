// Functions that compare elements. Within a list, NULL equals NULL.

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/exec/scalar.h"
#include "sql/nested/functions.h"
#include "sql/nested/operands.h"
#include "sql/numbers/beside_text.h"

namespace penstock::sql::nested {
namespace {

constexpr std::int64_t kAllMatches = std::numeric_limits<std::int64_t>::max();

// The distinct elements of one argument's list, in order. A constant list is sorted only once.
class ElementSet {
 public:
  ElementSet(const Invocation& call, const Operands& operands, std::size_t argument)
      : operands_(operands),
        argument_(argument),
        constant_(call.arguments[argument].is_constant()) {}

  void load(std::int64_t row) {
    if (constant_ && !slots_.empty()) return;
    slots_.clear();
    append_slots(slots_, operands_.slots(argument_, row));
    // Of an address's spellings, the first is kept.
    std::ranges::sort(slots_, [&](std::int32_t left, std::int32_t right) {
      const std::strong_ordering order = operands_.compare(left, right);
      return order == 0 ? left < right : order < 0;
    });
    const auto repeats = std::ranges::unique(slots_, [&](std::int32_t left, std::int32_t right) {
      return operands_.compare(left, right) == 0;
    });
    slots_.erase(repeats.begin(), repeats.end());
  }

  const Slots& slots() const { return slots_; }
  // Where the value is among slots(), or would be.
  std::size_t rank(std::int32_t slot) const {
    const auto is_less = [&](std::int32_t each) { return operands_.compare(each, slot) < 0; };
    return std::ranges::partition_point(slots_, is_less) - slots_.begin();
  }
  bool contains(std::int32_t slot) const {
    const std::size_t at = rank(slot);
    return at < slots_.size() && operands_.compare(slots_[at], slot) == 0;
  }

 private:
  const Operands& operands_;
  std::size_t argument_;
  bool constant_;
  Slots slots_;
};

bool is_sought(const Operands& operands, std::int64_t row, std::int32_t slot) {
  return operands.compare(slot, operands.slots(1, row).front()) == 0;
}

// Whether the first argument holds any, or all, of the second's values.
ListKernel holds(bool all) {
  return [all](const Invocation& call, const Operands& operands) {
    ElementSet set(call, operands, 0);
    return write_rows<bool>(call, [&](std::int64_t row) -> std::optional<bool> {
      if (call.arguments[0].is_null(row) || call.arguments[1].is_null(row)) return std::nullopt;
      const SlotRange sought = operands.slots(1, row);
      if (sought.size() == 1 && !call.arguments[0].is_constant()) {
        return std::ranges::any_of(operands.slots(0, row), [&](std::int32_t slot) {
          return is_sought(operands, row, slot);
        });
      }
      set.load(row);
      const auto found =
          std::ranges::count_if(sought, [&](std::int32_t slot) { return set.contains(slot); });
      return all ? found == std::ssize(sought) : found > 0;
    });
  };
}

// The last argument, which must be at least `least`.
Result<std::int64_t> last_number(const Invocation& call, std::int64_t row, std::int64_t least,
                                 std::string_view what) {
  const Reader<std::int64_t> numbers(call.arguments.back());
  if (!numbers.is_null(row) && numbers[row] >= least) return numbers[row];
  return call.fail_at(row,
                      {fmt::format("the {} must be at least {}, not {}", what, least,
                                   numbers.is_null(row) ? "NULL" : fmt::to_string(numbers[row]))});
}

Result<Vector> position(const Invocation& call, const Operands& operands) {
  Writer<std::uint64_t> result(call.type, call.size());
  for (std::int64_t row = 0; row < call.size(); ++row) {
    const SlotRange list = operands.slots(0, row);
    std::int64_t place = 0;
    if (call.arguments.size() > 2) place = TRY(last_number(call, row, 1, "start")) - 1;
    while (place < std::ssize(list) && !is_sought(operands, row, list[place])) ++place;
    if (place < std::ssize(list)) {
      result.append(place + 1);
    } else {
      result.append_null();
    }
  }
  return result.finish();
}

Result<Vector> positions(const Invocation& call, const Operands& operands) {
  ListLayout layout(call);
  std::vector<std::int64_t> places;
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (operands.is_null_list(0, row)) {
      layout.add_null();
      continue;
    }
    const std::size_t before = places.size();
    const SlotRange list = operands.slots(0, row);
    for (const std::int32_t slot : list) {
      if (is_sought(operands, row, slot)) places.push_back(slot - list.front() + 1);
    }
    TRY(layout.add(places.size() - before));
  }
  return layout.finish(call.type, TRY(bigint_array(std::move(places))->View(arrow::uint64())));
}

// Removes or replaces the first `limit` matches; with no limit, the last argument gives it.
BindFunction edit_matches(bool replace, std::optional<std::int64_t> limit) {
  Roles roles{Role::kList, Role::kElement};
  if (replace) roles.push_back(Role::kElement);
  if (!limit) roles.push_back(Role::kInteger);
  const auto kernel = [=](const Invocation& call, const Operands& operands) {
    return gather_lists(
        call, operands.values(), [&](std::int64_t row, Slots& slots) -> Result<bool> {
          if (operands.is_null_list(0, row)) return false;
          std::int64_t left = limit ? *limit : TRY(last_number(call, row, 0, "count"));
          for (const std::int32_t slot : operands.slots(0, row)) {
            if (left == 0 || !is_sought(operands, row, slot)) {
              slots.push_back(slot);
              continue;
            }
            --left;
            if (replace) append_slots(slots, operands.slots(2, row));
          }
          return true;
        });
  };
  return list_function({.roles = std::move(roles), .compares = true, .kernel = kernel});
}

Result<Vector> distinct(const Invocation& call, const Operands& operands) {
  ElementSet set(call, operands, 0);
  return gather_lists(call, operands.values(), [&](std::int64_t row, Slots& slots) {
    set.load(row);
    slots.insert(slots.end(), set.slots().begin(), set.slots().end());
    return !operands.is_null_list(0, row);
  });
}

Result<Vector> set_union(const Invocation& call, const Operands& operands) {
  ElementSet first(call, operands, 0);
  ElementSet second(call, operands, 1);
  return gather_lists(call, operands.values(), [&](std::int64_t row, Slots& slots) {
    first.load(row);
    second.load(row);
    slots.insert(slots.end(), first.slots().begin(), first.slots().end());
    for (const std::int32_t slot : second.slots()) {
      if (!first.contains(slot)) slots.push_back(slot);
    }
    return !operands.is_null_list(0, row) || !operands.is_null_list(1, row);
  });
}

Result<Vector> set_intersection(const Invocation& call, const Operands& operands) {
  ElementSet first(call, operands, 0);
  ElementSet second(call, operands, 1);
  return gather_lists(call, operands.values(), [&](std::int64_t row, Slots& slots) {
    first.load(row);
    second.load(row);
    for (const std::int32_t slot : first.slots()) {
      if (second.contains(slot)) slots.push_back(slot);
    }
    return !operands.is_null_list(0, row) && !operands.is_null_list(1, row);
  });
}

Result<Vector> set_difference(const Invocation& call, const Operands& operands) {
  ElementSet first(call, operands, 0);
  ElementSet second(call, operands, 1);
  std::vector<bool> written;
  return gather_lists(call, operands.values(), [&](std::int64_t row, Slots& slots) {
    first.load(row);
    second.load(row);
    written.assign(first.slots().size(), false);
    for (const std::int32_t slot : operands.slots(0, row)) {
      const std::size_t rank = first.rank(slot);
      if (!written[rank] && !second.contains(slot)) slots.push_back(slot);
      written[rank] = true;
    }
    return !operands.is_null_list(0, row);
  });
}

// Whether a constant argument is `other` rather than `usual`, which it is if left out.
std::optional<bool> read_choice(Call& call, std::size_t argument, std::string_view usual,
                                std::string_view other) {
  if (argument >= call.size()) return false;
  const std::optional<std::string> text = call.constant_text(argument);
  if (!text) return std::nullopt;
  if (equals_ignoring_case(*text, usual)) return false;
  if (equals_ignoring_case(*text, other)) return true;
  return call.error(call.span(argument),
                    fmt::format("{} needs '{}' or '{}' here", call.name(), usual, other));
}

std::optional<Binding> bind_sort(Call& call) {
  const auto descending = read_choice(call, 1, "ASC", "DESC");
  const auto nulls_last = read_choice(call, 2, "NULLS FIRST", "NULLS LAST");
  if (!descending || !nulls_last) return std::nullopt;
  const auto kernel = [=](const Invocation& run, const Operands& operands) {
    const auto precedes = [&](std::int32_t left, std::int32_t right) {
      const bool has_null = operands.values()->IsNull(left) || operands.values()->IsNull(right);
      const std::strong_ordering order = operands.compare(left, right);
      if (order == 0) return left < right;
      return (has_null ? *nulls_last : *descending) ? order > 0 : order < 0;
    };
    return gather_lists(run, operands.values(), [&](std::int64_t row, Slots& slots) {
      const SlotRange list = operands.slots(0, row);
      append_slots(slots, list);
      std::sort(slots.end() - std::ssize(list), slots.end(), precedes);
      return !operands.is_null_list(0, row);
    });
  };
  return bind_list_function(call, {.roles = {Role::kList, Role::kText, Role::kText},
                                   .optional = 2,
                                   .compares = true,
                                   .kernel = kernel});
}

BindFunction comparing(Roles roles, ListKernel kernel) {
  return list_function({.roles = std::move(roles), .compares = true, .kernel = std::move(kernel)});
}

// For a function that gives no element back, so that the elements may become keys.
BindFunction searching(Roles roles, ListKernel kernel, Type type, std::size_t optional = 0) {
  const ListFunction function{std::move(roles), optional, true, std::move(type), std::move(kernel)};
  return [function](Call& call) -> std::optional<Binding> {
    if (call.size() >= 2 && is_list(call.type(0))) {
      const auto compared = std::span(call.arguments()).first(2);
      if (!numbers::compare_as_numbers(call.builder(), call.span(), compared)) return std::nullopt;
      numbers::compare_literals_as_written(call.builder(), compared);
    }
    return bind_list_function(call, function);
  };
}

void add_lookups(FunctionRegistry& registry) {
  using enum Role;
  const auto add = [&](Function function) { add_with_list_names(registry, std::move(function)); };
  add({.name = "array_has",
       .aliases = {"array_contains"},
       .signature = "array_has(list, value)",
       .description = "Whether an element equals the value; NULL if the list or the value is.",
       .example = {"array_has([1, 2], 2)", "true"},
       .bind = searching({kList, kElement}, holds(false), arrow::boolean())});
  add({.name = "array_has_any",
       .aliases = {"arrays_overlap"},
       .signature = "array_has_any(list, values)",
       .description = "Whether the lists have an element in common.",
       .example = {"array_has_any([1, 2], [2, 3])", "true"},
       .bind = searching({kList, kList}, holds(false), arrow::boolean())});
  add({.name = "array_has_all",
       .signature = "array_has_all(list, values)",
       .description = "Whether each of the values is in the list.",
       .example = {"array_has_all([1, 2], [2, 3])", "false"},
       .bind = searching({kList, kList}, holds(true), arrow::boolean())});
  add({.name = "array_position",
       .aliases = {"array_indexof"},
       .signature = "array_position(list, value[, start])",
       .description = "The index of the first match at or after start; NULL if there is none.",
       .example = {"array_position(['a', 'b'], 'b')", "2"},
       .bind = searching({kList, kElement, kInteger}, position, arrow::uint64(), 1)});
  add({.name = "array_positions",
       .signature = "array_positions(list, value)",
       .description = "The indexes of all matches.",
       .example = {"array_positions([7, 8, 7], 7)", "[1,3]"},
       .bind = searching({kList, kElement}, positions, arrow::list(arrow::uint64()))});
}

void add_edits(FunctionRegistry& registry) {
  const auto add = [&](Function function) { add_with_list_names(registry, std::move(function)); };
  add({.name = "array_remove",
       .signature = "array_remove(list, value)",
       .description = "The list without the first match.",
       .example = {"array_remove([7, 8, 7], 7)", "[8,7]"},
       .bind = edit_matches(false, 1)});
  add({.name = "array_remove_n",
       .signature = "array_remove_n(list, value, count)",
       .description = "The list without the first count matches.",
       .example = {"array_remove_n([7, 7, 8, 7], 7, 2)", "[8,7]"},
       .bind = edit_matches(false, std::nullopt)});
  add({.name = "array_remove_all",
       .signature = "array_remove_all(list, value)",
       .description = "The list without any match.",
       .example = {"array_remove_all([7, 8, 7], 7)", "[8]"},
       .bind = edit_matches(false, kAllMatches)});
  add({.name = "array_replace",
       .signature = "array_replace(list, from, to)",
       .description = "The list with the first match replaced.",
       .example = {"array_replace([7, 8, 7], 7, 0)", "[0,8,7]"},
       .bind = edit_matches(true, 1)});
  add({.name = "array_replace_n",
       .signature = "array_replace_n(list, from, to, count)",
       .description = "The list with the first count matches replaced.",
       .example = {"array_replace_n([7, 7, 7], 7, 0, 2)", "[0,0,7]"},
       .bind = edit_matches(true, std::nullopt)});
  add({.name = "array_replace_all",
       .signature = "array_replace_all(list, from, to)",
       .description = "The list with every match replaced.",
       .example = {"array_replace_all([7, 8, 7], 7, 0)", "[0,8,0]"},
       .bind = edit_matches(true, kAllMatches)});
}

void add_sets(FunctionRegistry& registry) {
  using enum Role;
  const auto add = [&](Function function) { add_with_list_names(registry, std::move(function)); };
  add({.name = "array_sort",
       .signature = "array_sort(list[, 'ASC' or 'DESC'[, 'NULLS FIRST' or 'NULLS LAST']])",
       .description = "The elements in order; by default ascending, with NULLs first.",
       .example = {"array_sort([2, 3, 1], 'DESC')", "[3,2,1]"},
       .bind = bind_sort});
  add({.name = "array_distinct",
       .signature = "array_distinct(list)",
       .description = "Each value once, sorted.",
       .example = {"array_distinct([3, 1, 3])", "[1,3]"},
       .bind = comparing({kList}, distinct)});
  add({.name = "array_union",
       .signature = "array_union(a, b)",
       .description = "Each value once: those of a, sorted, then the rest of b, sorted.",
       .example = {"array_union([3, 1], [2, 1])", "[1,3,2]"},
       .bind = comparing({kList, kList}, set_union)});
  add({.name = "array_intersect",
       .signature = "array_intersect(a, b)",
       .description = "Each value that is in both lists once, sorted.",
       .example = {"array_intersect([3, 2, 1], [1, 3])", "[1,3]"},
       .bind = comparing({kList, kList}, set_intersection)});
  add({.name = "array_except",
       .signature = "array_except(a, b)",
       .description = "Each value of a that is not in b once, in the order of a.",
       .example = {"array_except([3, 2, 3, 1], [2])", "[3,1]"},
       .bind = comparing({kList, kList}, set_difference)});
}

}  // namespace

void add_searches(FunctionRegistry& registry) {
  add_lookups(registry);
  add_edits(registry);
  add_sets(registry);
}

}  // namespace penstock::sql::nested
