#pragma once

// What list functions share: settling one element type, and reading lists and elements alike.

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "sql/function.h"
#include "sql/nested/lists.h"

namespace penstock::sql::nested {

enum class Role : std::uint8_t { kList, kElement, kInteger, kText };
using Roles = std::vector<Role>;

// A call's lists and elements, with all their values in one array. Arguments keep their numbers.
class Operands {
 public:
  // The arguments must outlive the result.
  static Result<Operands> read(std::span<const Vector> arguments, const Roles& roles,
                               std::int64_t size);

  const ArrayPtr& values() const { return values_; }

  // A NULL element is a value, so this is false for it.
  bool is_null_list(std::size_t argument, std::int64_t row) const;
  // For an element, a range of one.
  SlotRange slots(std::size_t argument, std::int64_t row) const;
  std::strong_ordering compare(std::int32_t left_slot, std::int32_t right_slot) const;

 private:
  struct Source {
    std::int32_t first_slot = 0;
    std::optional<ListReader> lists;
    bool is_constant = false;
  };

  std::vector<Source> sources_;
  ArrayPtr values_;
};

using ListKernel = std::function<Result<Vector>(const Invocation&, const Operands&)>;

struct ListFunction {
  Roles roles;
  std::size_t optional = 0;  // How many of the last arguments may be left out.
  bool compares = false;
  Type type;  // Of the result; if null, a list of the elements' common type.
  ListKernel kernel;
};

std::optional<Binding> bind_list_function(Call& call, const ListFunction& function);
BindFunction list_function(ListFunction function);

// These report a mistake and give false.
// Demands a list; a bare NULL becomes one.
bool expect_list(Call& call, std::size_t argument);
bool expect_order(Call& call, const Type& type);
// Each query of a WITH can wrap the last one's columns again, so types need limits of their own.
bool expect_modest_type(Call& call, const Type& type);

// The field that a constant argument names. Reports a miss.
std::optional<int> find_field(Call& call, const Type& structure, std::size_t name_argument);

// Joins the lists and elements into one list, which is NULL if they are all NULL lists.
std::optional<Binding> bind_join(Call& call, Roles roles);
// As bind_join; an argument with fewer dimensions than the others is one element.
std::optional<Binding> bind_concatenation(Call& call);

}  // namespace penstock::sql::nested
