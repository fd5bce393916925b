// Functions that describe a whole list.

#include <arrow/type.h>

#include "sql/exec/scalar.h"
#include "sql/nested/functions.h"
#include "sql/nested/list_text.h"
#include "sql/nested/operands.h"

namespace penstock::sql::nested {
namespace {

// An inner dimension is measured on the first element.
std::optional<std::int64_t> length_at(const Vector& lists, std::int64_t row,
                                      std::int64_t dimension) {
  if (dimension < 1 || !is_list(lists.type()) || lists.is_null(row)) return std::nullopt;
  const SlotRange slots = ListReader(lists)[row];
  if (dimension == 1) return std::ssize(slots);
  if (slots.empty()) return std::nullopt;
  return length_at(Vector(elements_of(lists)), slots.front(), dimension - 1);
}

Result<Vector> lengths_of(const Invocation& call, const Vector& lists) {
  const ListReader reader(lists);
  return write_rows<std::uint64_t>(call, [&](std::int64_t row) -> std::optional<std::uint64_t> {
    if (reader.is_null(row)) return std::nullopt;
    return reader[row].size();
  });
}

Result<Vector> length(const Invocation& call, const Operands& /*operands*/) {
  if (call.arguments.size() == 1) return lengths_of(call, call.arguments[0]);
  const Reader<std::int64_t> dimensions(call.arguments[1]);
  return write_rows<std::uint64_t>(call, [&](std::int64_t row) {
    return length_at(call.arguments[0], row, dimensions.is_null(row) ? 0 : dimensions[row]);
  });
}

Result<Vector> cardinality(const Invocation& call, const Operands& /*operands*/) {
  return lengths_of(call, TRY(flatten_lists(call, call.arguments[0])));
}

Result<Vector> is_empty(const Invocation& call, const Operands& operands) {
  return write_rows<bool>(call, [&](std::int64_t row) -> std::optional<bool> {
    if (operands.is_null_list(0, row)) return std::nullopt;
    return operands.slots(0, row).empty();
  });
}

}  // namespace

void add_measures(FunctionRegistry& registry) {
  add_with_list_names(
      registry,
      {.name = "array_length",
       .signature = "array_length(list[, dimension])",
       .description = "The number of elements. Dimension 2 measures the first list within.",
       .example = {"array_length([4, 5, 6])", "3"},
       .bind = list_function({.roles = {Role::kList, Role::kInteger},
                              .optional = 1,
                              .type = arrow::uint64(),
                              .kernel = length})});
  registry.add({.name = "cardinality",
                .signature = "cardinality(list)",
                .description = "The number of elements, counting those of the lists within.",
                .example = {"cardinality([[1, 2], [3, 4]])", "4"},
                .bind = list_function(
                    {.roles = {Role::kList}, .type = arrow::uint64(), .kernel = cardinality})});
  add_with_list_names(
      registry, {.name = "empty",
                 .aliases = {"array_empty"},
                 .signature = "empty(list)",
                 .description = "Whether the list has no elements.",
                 .example = {"empty([NULL])", "false"},
                 .bind = list_function(
                     {.roles = {Role::kList}, .type = arrow::boolean(), .kernel = is_empty})});
  add_with_list_names(
      registry,
      {.name = "array_to_string",
       .aliases = {"array_join"},
       .signature = "array_to_string(list, delimiter[, null_text])",
       .description = "Joins the elements as text. NULLs are skipped, or written as null_text.",
       .example = {"array_to_string([1, NULL, 3], '-')", R"("1-3")"},
       .bind = bind_array_to_string});
}

}  // namespace penstock::sql::nested
