// Making lists and structs, and reading their parts.

#include <set>
#include <string>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/nested/functions.h"
#include "sql/nested/operands.h"
#include "sql/numbers/beside_text.h"

namespace penstock::sql::nested {
namespace {

std::optional<Binding> bind_field(Call& call) {
  if (!call.expect_count(2, 2)) return std::nullopt;
  const Type type = call.type(0);
  if (is_untyped_null(type)) {
    return Binding{type, [](const Invocation& run) { return Vector::null(run.type); }};
  }
  if (!is_struct(type)) {
    return call.error(call.span(0),
                      fmt::format("only a struct has fields, and this is {}", type_name(type)),
                      is_list(type) ? "choose an element first, as in list[1]" : "");
  }
  const std::optional<int> index = find_field(call, type, 1);
  if (!index) return std::nullopt;
  return Binding{.type = type->field(*index)->type(),
                 .kernel = [index = *index](const Invocation& run) -> Result<Vector> {
                   const Vector& structs = run.arguments[0];
                   return with_rows_of(structs, TRY(field_of(*structs.array(), index)));
                 },
                 .leading_arguments = 1};
}

Result<Vector> element_at(const Invocation& call) {
  const ListReader lists(call.arguments[0]);
  const Reader<std::int64_t> indexes(call.arguments[1]);
  Slots slots(call.size(), kNullSlot);
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (indexes.is_null(row)) continue;
    const SlotRange list = lists[row];
    const std::int64_t length = std::ssize(list);
    const std::int64_t place = indexes[row] < 0 ? indexes[row] + length : indexes[row] - 1;
    if (place >= 0 && place < length) slots[row] = list[place];
  }
  return pick(elements_of(call.arguments[0]), std::move(slots));
}

std::optional<Binding> bind_element(Call& call) {
  if (!call.expect_count(2, 2) || !expect_list(call, 0) || !call.coerce(1, arrow::int64())) {
    return std::nullopt;
  }
  return Binding{element_type(call.type(0)), element_at};
}

std::optional<Binding> bind_subscript(Call& call) {
  return is_struct(call.type(0)) || is_text(call.type(1)) ? bind_field(call) : bind_element(call);
}

Result<Vector> first_value(const Invocation& call) {
  const ListReader lists(call.arguments[0]);
  const ArrayPtr& values = elements_of(call.arguments[0]);
  Slots slots(call.size(), kNullSlot);
  for (std::int64_t row = 0; row < call.size(); ++row) {
    for (const std::int32_t slot : lists[row]) {
      slots[row] = slot;
      if (values->IsValid(slot)) break;
    }
  }
  return pick(values, std::move(slots));
}

std::optional<Binding> bind_first_value(Call& call) {
  if (!call.expect_count(1, 1) || !expect_list(call, 0)) return std::nullopt;
  return Binding{element_type(call.type(0)), first_value};
}

std::optional<Binding> bind_array(Call& call) {
  if (ExprPtr list = numbers::list_of_literals(call.builder(), call.span(), call.arguments())) {
    return Binding{.rewritten = std::move(list)};
  }
  return bind_join(call, Roles(call.size(), Role::kElement));
}

// The values are every `stride`th argument, ending with the last.
std::optional<Binding> bind_fields(Call& call, const arrow::FieldVector& fields,
                                   std::size_t stride) {
  const Type type = arrow::struct_(fields);
  if (!expect_modest_type(call, type)) return std::nullopt;
  return Binding{type, [stride](const Invocation& run) -> Result<Vector> {
                   arrow::ArrayVector values;
                   for (std::size_t i = stride - 1; i < run.arguments.size(); i += stride) {
                     values.push_back(TRY(materialize(run.arguments[i], run.size())));
                   }
                   return Vector(struct_array(run.type, values));
                 }};
}

std::optional<Binding> bind_struct(Call& call) {
  if (!call.expect_count(1)) return std::nullopt;
  arrow::FieldVector fields;
  for (std::size_t i = 0; i < call.size(); ++i) {
    fields.push_back(arrow::field(fmt::format("c{}", i), call.type(i)));
  }
  return bind_fields(call, fields, 1);
}

std::optional<Binding> bind_named_struct(Call& call) {
  if (call.size() == 0 || call.size() % 2 != 0) {
    return call.error(call.span(), "named_struct takes pairs of name and value");
  }
  arrow::FieldVector fields;
  std::set<std::string> seen;
  for (std::size_t i = 0; i < call.size(); i += 2) {
    const std::optional<std::string> name = call.constant_text(i);
    if (!name) return std::nullopt;
    if (!seen.insert(*name).second) {
      return call.error(call.span(i), fmt::format("the struct has two fields named '{}'", *name));
    }
    fields.push_back(arrow::field(*name, call.type(i + 1)));
  }
  return bind_fields(call, fields, 2);
}

}  // namespace

void add_access(FunctionRegistry& registry) {
  registry.add({.name = "ARRAY",
                .signature = "[a, b, ...] or ARRAY[a, b, ...]",
                .description = "A list of the values, converted to their common type.",
                .example = {"ARRAY[1, NULL, 3]", "[1,null,3]"},
                .bind = bind_array});
  registry.add({.name = "[]",
                .signature = "list[index] or struct['field']",
                .description = "An element, counting from 1, or back from -1 for the last; NULL if "
                               "there is none. For a struct, a field.",
                .example = {"['a', 'b', 'c'][2]", R"("b")"},
                .bind = bind_subscript});
  registry.add({.name = ".",
                .signature = "struct.field",
                .description = "A field; NULL if the struct is NULL.",
                .example = {"named_struct('id', 7).id", "7"},
                .bind = bind_field});
  registry.add({.name = "make_array",
                .aliases = {"make_list"},
                .signature = "make_array(value, ...)",
                .description = "The same as [value, ...].",
                .example = {"make_array(1, 2)", "[1,2]"},
                .bind = bind_array});
  registry.add({.name = "struct",
                .aliases = {"row"},
                .signature = "struct(value, ...)",
                .description = "A struct whose fields are named c0, c1 and so on.",
                .example = {"struct(7, 'a')", R"({"c0":7,"c1":"a"})"},
                .bind = bind_struct});
  registry.add({.name = "named_struct",
                .signature = "named_struct('name', value, ...)",
                .description = "A struct with the given fields.",
                .example = {"named_struct('id', 7, 'kind', 'a')", R"({"id":7,"kind":"a"})"},
                .bind = bind_named_struct});
  registry.add({.name = "get_field",
                .signature = "get_field(struct, 'field')",
                .description = "The same as struct['field'].",
                .example = {"get_field(struct(7), 'c0')", "7"},
                .bind = bind_field});
  add_with_list_names(registry, {.name = "array_element",
                                 .aliases = {"array_extract"},
                                 .signature = "array_element(list, index)",
                                 .description = "The same as list[index].",
                                 .example = {"array_element([4, 5, 6], -1)", "6"},
                                 .bind = bind_element});
  add_with_list_names(registry, {.name = "array_any_value",
                                 .signature = "array_any_value(list)",
                                 .description = "The first element that is not NULL.",
                                 .example = {"array_any_value([NULL, 5, 6])", "5"},
                                 .bind = bind_first_value});
}

}  // namespace penstock::sql::nested
