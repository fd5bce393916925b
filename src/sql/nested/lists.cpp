#include "sql/nested/lists.h"

#include <array>
#include <utility>

#include <arrow/array/array_nested.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/type.h>
#include <arrow/util/bit_util.h>
#include <fmt/format.h>

namespace penstock::sql::nested {

bool is_list(const Type& type) { return type->id() == arrow::Type::LIST; }
bool is_struct(const Type& type) { return type->id() == arrow::Type::STRUCT; }
const Type& element_type(const Type& list) { return list->field(0)->type(); }

Type innermost_type(Type type) {
  while (is_list(type)) type = Type(element_type(type));
  return type;
}

ListLayout::ListLayout(const Invocation& call)
    : call_(call), validity_((call.size() + 7) / 8, 0xff) {
  offsets_.reserve(call.size() + 1);
}

Result<> ListLayout::add(std::uint64_t length) {
  if (std::cmp_greater(length, kMaxElements - offsets_.back())) {
    return call_.fail_at(
        std::ssize(offsets_) - 1,
        {fmt::format("the lists of one batch would hold more than {} elements", kMaxElements),
         "filter the rows first, or make shorter lists"});
  }
  offsets_.push_back(offsets_.back() + static_cast<std::int32_t>(length));
  return {};
}

void ListLayout::add_null() {
  arrow::bit_util::ClearBit(validity_.data(), std::ssize(offsets_) - 1);
  offsets_.push_back(offsets_.back());
}

Vector ListLayout::finish(const Type& type, const ArrayPtr& elements) {
  return Vector(std::make_shared<arrow::ListArray>(
      type, call_.size(), arrow::Buffer::FromVector(std::move(offsets_)), elements,
      arrow::Buffer::FromVector(std::move(validity_))));
}

Result<Vector> gather_lists(const Invocation& call, const ArrayPtr& values,
                            const ChooseSlots& choose) {
  ListLayout layout(call);
  Slots slots;
  for (std::int64_t row = 0; row < call.size(); ++row) {
    const std::size_t before = slots.size();
    if (TRY(choose(row, slots))) {
      TRY(layout.add(slots.size() - before));
    } else {
      layout.add_null();
    }
  }
  return layout.finish(call.type, TRY(gather(values, slots)));
}

Result<Vector> map_elements(const Invocation& call, const Vector& lists, const Binding& each) {
  const ListReader reader(lists);
  ListLayout layout(call);
  Slots slots;
  std::vector<std::int32_t> owners;  // So that a failure names the list's row.
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (reader.is_null(row)) {
      layout.add_null();
      continue;
    }
    TRY(layout.add(reader[row].size()));
    append_slots(slots, reader[row]);
    owners.resize(slots.size(), call.selection[row]);
  }
  const Type type = arrow::list(each.type);
  if (slots.empty()) return layout.finish(type, TRY(arrow::MakeArrayOfNull(each.type, 0)));
  const Selection selection(std::move(owners));
  const std::array elements{TRY(pick(elements_of(lists), std::move(slots)))};
  const Vector mapped =
      TRY(each.kernel({elements, each.type, call.batch, selection, call.context}));
  return layout.finish(type, TRY(materialize(mapped, selection.size())));
}

Result<Vector> flatten_lists(const Invocation& call, const Vector& lists) {
  const Type& inner_type = element_type(lists.type());
  if (!is_list(inner_type)) return lists;
  const Vector inner(elements_of(lists));
  const ListReader outer_reader(lists);
  const ListReader inner_reader(inner);
  const Vector joined =
      TRY(gather_lists({call.arguments, inner_type, call.batch, call.selection, call.context},
                       elements_of(inner), [&](std::int64_t row, Slots& slots) {
                         for (const std::int32_t list : outer_reader[row])
                           append_slots(slots, inner_reader[list]);
                         return !outer_reader.is_null(row);
                       }));
  return flatten_lists(call, joined);
}

}  // namespace penstock::sql::nested
