#pragma once

// Reading and writing vectors of lists.

#include <cstdint>
#include <functional>
#include <ranges>
#include <vector>

#include "sql/function.h"
#include "sql/nested/gather.h"

namespace penstock::sql::nested {

bool is_list(const Type& type);
bool is_struct(const Type& type);
const Type& element_type(const Type& list);

// The slots of one list's elements.
using SlotRange = std::ranges::iota_view<std::int32_t, std::int32_t>;

inline void append_slots(Slots& slots, SlotRange range) {
  for (const std::int32_t slot : range) slots.push_back(slot);
}

// Reads a vector of lists, which must outlive it. Slots are those of elements_of(lists).
class ListReader : public RawReader {
 public:
  using RawReader::RawReader;

  // Empty for NULL.
  SlotRange operator[](std::int64_t row) const {
    if (is_null(row)) return {0, 0};
    const auto* offsets = reinterpret_cast<const std::int32_t*>(values_) + at(row);
    return {offsets[0], offsets[1]};
  }
};

// Records the length of each row's list, in order, and holds their sum to kMaxElements.
class ListLayout {
 public:
  explicit ListLayout(const Invocation& call);

  Result<> add(std::uint64_t length);
  void add_null();
  // `elements` holds the lists one after another. Call once, after every row is added.
  Vector finish(const Type& type, const ArrayPtr& elements);

 private:
  const Invocation& call_;
  std::vector<std::int32_t> offsets_{0};
  std::vector<std::uint8_t> validity_;
};

// Appends the slots of one row's list. Gives false, having appended none, for a NULL list.
using ChooseSlots = std::function<Result<bool>(std::int64_t row, Slots& slots)>;
// Lists of the call's type whose elements are chosen from `values`.
Result<Vector> gather_lists(const Invocation& call, const ArrayPtr& values,
                            const ChooseSlots& choose);

// Applies a kernel of one argument to the elements of the call's rows, and to no others.
Result<Vector> map_elements(const Invocation& call, const Vector& lists, const Binding& each);

// Joins the lists within each list, at every depth. NULL lists within add nothing.
Result<Vector> flatten_lists(const Invocation& call, const Vector& lists);
Type innermost_type(Type type);

}  // namespace penstock::sql::nested
