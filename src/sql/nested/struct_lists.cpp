// Turbo's functions that read or make lists of structs.

#include <algorithm>
#include <array>
#include <functional>
#include <utility>
#include <vector>

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/exec/cast.h"
#include "sql/nested/functions.h"
#include "sql/nested/operands.h"
#include "sql/numbers/beside_text.h"

namespace penstock::sql::nested {
namespace {

// From a list of structs and the name of a field, a list of that field.
std::optional<Binding> bind_field_lists(Call& call) {
  if (!expect_list(call, 0)) return std::nullopt;
  const Type element = element_type(call.type(0));
  if (!is_struct(element)) {
    return call.error(call.span(0), fmt::format("{} needs a list of structs here, not {}",
                                                call.name(), type_name(call.type(0))));
  }
  const std::optional<int> index = find_field(call, element, 1);
  if (!index) return std::nullopt;
  return Binding{arrow::list(element->field(*index)->type()),
                 [index = *index](const Invocation& run) -> Result<Vector> {
                   const Vector& lists = run.arguments[0];
                   return with_elements(lists, run.type, TRY(field_of(*elements_of(lists), index)));
                 }};
}

enum class Filter : std::uint8_t { kAll, kFirst, kIn };

// `keys` has the compared field of each of the first argument's structs.
Result<Vector> filter(const Invocation& call, const Vector& keys, Filter kind) {
  const std::array compared{keys, call.arguments[2]};
  const Operands operands = TRY(Operands::read(
      compared, {Role::kList, kind == Filter::kIn ? Role::kList : Role::kElement}, call.size()));
  const ListReader lists(call.arguments[0]);
  const auto choose = [&](std::int64_t row, Slots& slots) {
    if (lists.is_null(row) || compared[1].is_null(row)) return false;
    const SlotRange own = operands.slots(0, row);
    for (const std::int32_t key : own) {
      const auto equals = [&](std::int32_t sought) { return operands.compare(key, sought) == 0; };
      if (operands.values()->IsValid(key) && std::ranges::any_of(operands.slots(1, row), equals)) {
        slots.push_back(lists[row][key - own.front()]);
      }
    }
    return true;
  };
  const ArrayPtr& structs = elements_of(call.arguments[0]);
  if (kind != Filter::kFirst) return gather_lists(call, structs, choose);
  Slots firsts;
  for (std::int64_t row = 0; row < call.size(); ++row) {
    choose(row, firsts);
    firsts.resize(row + 1, kNullSlot);
  }
  return pick(structs, std::move(firsts));
}

std::optional<Binding> bind_filter(Call& call, Filter kind) {
  if (!call.expect_count(3, 3)) return std::nullopt;
  std::optional<Binding> fields = bind_field_lists(call);
  if (!fields || (kind == Filter::kIn && !expect_list(call, 2))) return std::nullopt;
  if (numbers::mixes_text_and_numbers(std::array{fields->type, call.type(2)})) {
    Binding keys = numbers::bind_number_key(fields->type, {});
    fields = chain(*std::move(fields), std::move(keys));
    ExprPtr& value = call.arguments()[2];
    value = numbers::number_key_of(call.builder(), call.span(), value);
    if (!value) return std::nullopt;
  }
  const Type field = element_type(fields->type);
  const Type sought = kind == Filter::kIn ? element_type(call.type(2)) : call.type(2);
  const Type common = common_type(field, sought);
  auto widen =
      common ? bind_cast(fields->type, arrow::list(common), OnBadValue::kFail) : std::nullopt;
  if (!widen) {
    return call.error(call.span(2),
                      fmt::format("cannot compare {} with {}", type_name(field), type_name(sought)),
                      "CAST the value to the field's type");
  }
  if (!expect_order(call, common) || !call.cast(2, kind == Filter::kIn ? widen->type : common)) {
    return std::nullopt;
  }
  return Binding{
      kind == Filter::kFirst ? element_type(call.type(0)) : call.type(0),
      [kind, keys = chain(std::move(*fields), std::move(*widen))](
          const Invocation& run) -> Result<Vector> {
        return filter(
            run,
            TRY(keys.kernel({run.arguments, keys.type, run.batch, run.selection, run.context})),
            kind);
      }};
}

Result<Vector> enumerate(const Invocation& call) {
  const ListReader lists(call.arguments[0]);
  ListLayout layout(call);
  Slots slots;
  std::vector<std::int64_t> indexes;
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (lists.is_null(row)) {
      layout.add_null();
      continue;
    }
    TRY(layout.add(lists[row].size()));
    append_slots(slots, lists[row]);
    for (std::int64_t index = 0; index < std::ssize(lists[row]); ++index) indexes.push_back(index);
  }
  ArrayPtr values = TRY(gather(elements_of(call.arguments[0]), slots));
  return layout.finish(
      call.type,
      struct_array(element_type(call.type), {bigint_array(std::move(indexes)), std::move(values)}));
}

Result<Vector> zip(const Invocation& call) {
  const std::vector<ListReader> lists(call.arguments.begin(), call.arguments.end());
  ListLayout layout(call);
  std::vector<Slots> slots(lists.size());
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (std::ranges::any_of(lists, [&](const ListReader& list) { return list.is_null(row); })) {
      layout.add_null();
      continue;
    }
    const std::size_t length = lists[0][row].size();
    TRY(layout.add(length));
    for (std::size_t i = 0; i < lists.size(); ++i) {
      if (lists[i][row].size() != length) {
        return call.fail_at(row, {fmt::format("the lists have different lengths: {} and {}", length,
                                              lists[i][row].size()),
                                  "compare their array_length first, or use array_resize"});
      }
      append_slots(slots[i], lists[i][row]);
    }
  }
  arrow::ArrayVector fields;
  for (std::size_t i = 0; i < lists.size(); ++i) {
    fields.push_back(TRY(gather(elements_of(call.arguments[i]), slots[i])));
  }
  return layout.finish(call.type, struct_array(element_type(call.type), fields));
}

std::optional<Binding> giving_structs(Call& call, const arrow::FieldVector& fields, Kernel kernel) {
  const Type type = arrow::list(arrow::struct_(fields));
  if (!expect_modest_type(call, type)) return std::nullopt;
  return Binding{type, std::move(kernel)};
}

std::optional<Binding> bind_enumerate(Call& call) {
  if (!call.expect_count(1, 1) || !expect_list(call, 0)) return std::nullopt;
  return giving_structs(
      call,
      {arrow::field("index", arrow::int64()), arrow::field("value", element_type(call.type(0)))},
      enumerate);
}

std::optional<Binding> bind_zip(Call& call) {
  if (!call.expect_count(2, 4)) return std::nullopt;
  arrow::FieldVector fields;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!expect_list(call, i)) return std::nullopt;
    fields.push_back(arrow::field(fmt::format("f{}", i), element_type(call.type(i))));
  }
  return giving_structs(call, fields, zip);
}

Result<Vector> entries(const Invocation& call) {
  const Vector& maps = call.arguments[0];
  const arrow::Array& pairs = *elements_of(maps);
  const arrow::ArrayVector fields{TRY(field_of(pairs, 0)), TRY(field_of(pairs, 1))};
  return with_elements(maps, call.type, struct_array(element_type(call.type), fields));
}

std::optional<Binding> bind_entries(Call& call) {
  if (!call.expect_count(1, 1)) return std::nullopt;
  if (is_untyped_null(call.type(0)) && !call.cast(0, arrow::map(arrow::utf8(), arrow::utf8()))) {
    return std::nullopt;
  }
  if (call.type(0)->id() != arrow::Type::MAP) {
    return call.error(call.span(0), fmt::format("{} needs a map here, not {}", call.name(),
                                                type_name(call.type(0))));
  }
  const auto& map = static_cast<const arrow::MapType&>(*call.type(0));
  return giving_structs(
      call, {arrow::field("key", map.key_type()), arrow::field("value", map.item_type())}, entries);
}

}  // namespace

void add_struct_lists(FunctionRegistry& registry) {
  const auto filtering = [](Filter kind) { return std::bind_back(bind_filter, kind); };
  registry.add(
      {.name = "array_filter",
       .signature = "array_filter(list, 'field', value)",
       .description = "The structs whose field equals the value.",
       .example = {"array_filter([struct('a'), struct('b')], 'c0', 'b')", R"([{"c0":"b"}])"},
       .bind = filtering(Filter::kAll)});
  registry.add(
      {.name = "array_filter_first",
       .signature = "array_filter_first(list, 'field', value)",
       .description = "The first struct whose field equals the value, or NULL.",
       .example = {"array_filter_first([struct('a', 1), struct('a', 2)], 'c0', 'a').c1", "1"},
       .bind = filtering(Filter::kFirst)});
  registry.add(
      {.name = "array_filter_in",
       .signature = "array_filter_in(list, 'field', values)",
       .description = "The structs whose field is among the values.",
       .example = {"array_filter_in([struct(1), struct(2)], 'c0', [2, 3])", R"([{"c0":2}])"},
       .bind = filtering(Filter::kIn)});
  registry.add({.name = "array_struct_field",
                .signature = "array_struct_field(list, 'field')",
                .description = "One field of each struct.",
                .example = {"array_struct_field([struct('a'), struct('b')], 'c0')", R"(["a","b"])"},
                .bind = [](Call& call) {
                  return call.expect_count(2, 2) ? bind_field_lists(call) : std::nullopt;
                }});
  registry.add({.name = "array_enumerate",
                .signature = "array_enumerate(list)",
                .description = "A struct of index and value for each element, counting from 0.",
                .example = {"array_enumerate(['a'])", R"([{"index":0,"value":"a"}])"},
                .bind = bind_enumerate});
  registry.add({.name = "_gs_zip_arrays",
                .aliases = {"zip_arrays"},
                .signature = "_gs_zip_arrays(a, b[, c[, d]])",
                .description = "Pairs up lists of equal length, as structs with fields f0, f1, ...",
                .example = {"_gs_zip_arrays([1], ['a'])", R"([{"f0":1,"f1":"a"}])"},
                .bind = bind_zip});
  registry.add({.name = "_gs_map_to_array_struct",
                .signature = "_gs_map_to_array_struct(map)",
                .description = "A struct of key and value for each entry of a map column.",
                .example = {"_gs_map_to_array_struct(NULL)", "null"},
                .bind = bind_entries});
}

}  // namespace penstock::sql::nested
