// Functions that make lists from others by place alone.

#include <algorithm>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/nested/functions.h"
#include "sql/nested/operands.h"

namespace penstock::sql::nested {
namespace {

using enum Role;

// As in DataFusion, a start outside the list gives nothing, though 0 means 1; an end past the list
// means its last element; and a NULL bound is open.
Result<Vector> slice(const Invocation& call, const Operands& operands) {
  const Reader<std::int64_t> starts(call.arguments[1]);
  const Reader<std::int64_t> ends(call.arguments[2]);
  const Reader<std::int64_t> strides(call.arguments.back());
  return gather_lists(call, operands.values(), [&](std::int64_t row, Slots& slots) -> Result<bool> {
    const bool strided = call.arguments.size() > 3;
    if (operands.is_null_list(0, row) || (strided && strides.is_null(row))) return false;
    const SlotRange list = operands.slots(0, row);
    const std::int64_t length = std::ssize(list);
    const std::int64_t stride = strided ? strides[row] : 1;
    if (stride == 0) return call.fail_at(row, {"the stride must not be 0"});
    const auto place = [&](std::int64_t index) { return index < 0 ? index + length : index - 1; };
    const std::int64_t first = starts.is_null(row) || starts[row] == 0 ? 0 : place(starts[row]);
    const std::int64_t last =
        ends.is_null(row) ? length - 1 : std::min(place(ends[row]), length - 1);
    if (first < 0 || first >= length || last < 0) return true;
    if (stride > 0 ? first > last : first <= last) return true;
    for (std::int64_t step = 0; step <= (last - first) / stride; ++step) {
      slots.push_back(list[first + (step * stride)]);
    }
    return true;
  });
}

BindFunction dropping(std::int64_t from_front, std::int64_t from_back) {
  const auto kernel = [=](const Invocation& call, const Operands& operands) {
    return gather_lists(call, operands.values(), [&](std::int64_t row, Slots& slots) {
      const SlotRange list = operands.slots(0, row);
      for (std::int64_t i = from_front; i < std::ssize(list) - from_back; ++i) {
        slots.push_back(list[i]);
      }
      return !operands.is_null_list(0, row);
    });
  };
  return list_function({.roles = {kList}, .kernel = kernel});
}

Result<Vector> reverse(const Invocation& call, const Operands& operands) {
  return gather_lists(call, operands.values(), [&](std::int64_t row, Slots& slots) {
    const SlotRange list = operands.slots(0, row);
    append_slots(slots, list);
    std::reverse(slots.end() - std::ssize(list), slots.end());
    return !operands.is_null_list(0, row);
  });
}

// The second argument is a length, to which the first is cut or padded with `filler`, if any.
Result<Vector> fill_to_length(const Invocation& call, const Operands& operands,
                              std::size_t filler) {
  const Reader<std::int64_t> lengths(call.arguments[1]);
  ListLayout layout(call);
  Slots slots;
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (operands.is_null_list(0, row)) {
      layout.add_null();
      continue;
    }
    const std::int64_t length = lengths.is_null(row) ? 0 : lengths[row];
    if (length < 0) {
      return call.fail_at(row, {fmt::format("the length must be at least 0, not {}", length)});
    }
    TRY(layout.add(length));
    const std::size_t end = slots.size() + length;
    append_slots(slots, operands.slots(0, row));
    slots.resize(end,
                 filler < call.arguments.size() ? operands.slots(filler, row).front() : kNullSlot);
  }
  return layout.finish(call.type, TRY(gather(operands.values(), slots)));
}

BindFunction filling(Roles roles, std::size_t filler) {
  const std::size_t optional = roles.size() - 2;
  return list_function({.roles = std::move(roles),
                        .optional = optional,
                        .kernel = [filler](const Invocation& call, const Operands& operands) {
                          return fill_to_length(call, operands, filler);
                        }});
}

std::optional<Binding> bind_concat(Call& call) {
  if (!call.expect_count(1)) return std::nullopt;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!expect_list(call, i)) return std::nullopt;
  }
  return bind_concatenation(call);
}

std::optional<Binding> bind_flatten(Call& call) {
  if (!call.expect_count(1, 1) || !expect_list(call, 0)) return std::nullopt;
  Type type = call.type(0);
  while (is_list(element_type(type))) type = Type(element_type(type));
  return Binding{type, [](const Invocation& run) { return flatten_lists(run, run.arguments[0]); }};
}

}  // namespace

void add_reshaping(FunctionRegistry& registry) {
  const auto add = [&](Function function) { add_with_list_names(registry, std::move(function)); };
  add({.name = "array_append",
       .aliases = {"array_push_back"},
       .signature = "array_append(list, value)",
       .description = "The list with the value at its end, as list || value. A NULL list is empty.",
       .example = {"array_append([1, 2], 3)", "[1,2,3]"},
       .bind = [](Call& call) { return bind_join(call, {kList, kElement}); }});
  add({.name = "array_prepend",
       .aliases = {"array_push_front"},
       .signature = "array_prepend(value, list)",
       .description = "The list with the value first, as value || list. A NULL list is empty.",
       .example = {"array_prepend(0, [1, 2])", "[0,1,2]"},
       .bind = [](Call& call) { return bind_join(call, {kElement, kList}); }});
  add({.name = "array_concat",
       .aliases = {"array_cat"},
       .signature = "array_concat(list, ...)",
       .description = "The lists joined, as list || list; NULL only if all are NULL.",
       .example = {"array_concat([1], [2, 3])", "[1,2,3]"},
       .bind = bind_concat});
  add({.name = "array_slice",
       .signature = "array_slice(list, start, end[, stride])",
       .description = "The elements from start to end, both included. -1 is the last.",
       .example = {"array_slice([1, 2, 3, 4], 2, -2)", "[2,3]"},
       .bind = list_function(
           {.roles = {kList, kInteger, kInteger, kInteger}, .optional = 1, .kernel = slice})});
  add({.name = "array_pop_front",
       .signature = "array_pop_front(list)",
       .description = "The list without its first element.",
       .example = {"array_pop_front([1, 2, 3])", "[2,3]"},
       .bind = dropping(1, 0)});
  add({.name = "array_pop_back",
       .signature = "array_pop_back(list)",
       .description = "The list without its last element.",
       .example = {"array_pop_back([1, 2, 3])", "[1,2]"},
       .bind = dropping(0, 1)});
  add({.name = "array_reverse",
       .signature = "array_reverse(list)",
       .description = "The elements from last to first.",
       .example = {"array_reverse([1, 2, 3])", "[3,2,1]"},
       .bind = list_function({.roles = {kList}, .kernel = reverse})});
  add({.name = "array_repeat",
       .signature = "array_repeat(value, length)",
       .description = "A list that holds the value so many times.",
       .example = {"array_repeat(7, 3)", "[7,7,7]"},
       .bind = filling({kElement, kInteger}, 0)});
  add({.name = "array_resize",
       .signature = "array_resize(list, length[, value])",
       .description = "The list cut to the length, or padded with the value or NULL.",
       .example = {"array_resize([1], 3, 0)", "[1,0,0]"},
       .bind = filling({kList, kInteger, kElement}, 2)});
  add({.name = "flatten",
       .signature = "flatten(list)",
       .description = "The elements of the lists within, at every depth, as one list.",
       .example = {"flatten([[1, 2], [3]])", "[1,2,3]"},
       .bind = bind_flatten});
  add({.name = "to_large_list",
       .signature = "to_large_list(list)",
       .description = "The same list: there is only one kind.",
       .example = {"to_large_list([1, 2])", "[1,2]"},
       .bind =
           list_function({.roles = {kList}, .kernel = [](const Invocation& call, const Operands&) {
                            return call.arguments[0];
                          }})});
}

}  // namespace penstock::sql::nested
