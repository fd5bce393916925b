#include "sql/nested/operands.h"

#include <algorithm>
#include <string>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/nested/order.h"

namespace penstock::sql::nested {
namespace {

constexpr int kMaxTypeDepth = 64;
constexpr int kMaxTypeFields = 10'000;

bool fits(const arrow::DataType& type, int levels_left, int& fields_left) {
  return std::ranges::all_of(type.fields(), [&](const auto& field) {
    --fields_left;
    return levels_left > 0 && fields_left >= 0 &&
           fits(*field->type(), levels_left - 1, fields_left);
  });
}

bool holds_values(Role role) { return role == Role::kList || role == Role::kElement; }

// Null after a mistake.
Type common_element_type(Call& call, const Roles& roles) {
  call.keep_literals_exact();
  Type element = arrow::null();
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!holds_values(roles[i])) continue;
    if (roles[i] == Role::kList && !expect_list(call, i)) return nullptr;
    const Type& own = roles[i] == Role::kList ? element_type(call.type(i)) : call.type(i);
    Type common = common_type(element, own);
    if (!common) {
      call.error(call.span(i),
                 fmt::format("{} mixes elements of {} and {}", call.name(), type_name(element),
                             type_name(own)),
                 "CAST them to one type");
      return nullptr;
    }
    element = std::move(common);
  }
  return element;
}

bool convert(Call& call, std::size_t argument, Role role, const Type& list) {
  switch (role) {
    case Role::kList:
      return call.cast(argument, list);
    case Role::kElement:
      return call.cast(argument, element_type(list));
    case Role::kInteger:
      return call.coerce(argument, arrow::int64());
    case Role::kText:
      return call.coerce(argument, arrow::utf8());
  }
  std::unreachable();
}

Result<Vector> join(const Invocation& call, const Operands& operands) {
  return gather_lists(call, operands.values(), [&](std::int64_t row, Slots& slots) {
    bool any = call.arguments.empty();
    for (std::size_t i = 0; i < call.arguments.size() && std::ssize(slots) <= kMaxElements; ++i) {
      any = any || !operands.is_null_list(i, row);
      append_slots(slots, operands.slots(i, row));
    }
    return any;
  });
}

int dimensions(const Type& type) { return is_list(type) ? 1 + dimensions(element_type(type)) : 0; }

}  // namespace

Result<Operands> Operands::read(std::span<const Vector> arguments, const Roles& roles,
                                std::int64_t size) {
  Operands result;
  arrow::ArrayVector arrays;
  std::int64_t count = 0;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Vector& argument = arguments[i];
    Source& source = result.sources_.emplace_back();
    if (!holds_values(roles[i])) continue;
    source.first_slot = static_cast<std::int32_t>(count);
    source.is_constant = argument.is_constant();
    if (roles[i] == Role::kList) {
      source.lists.emplace(argument);
      arrays.push_back(elements_of(argument));
    } else {
      arrays.push_back(TRY(materialize(argument, source.is_constant ? 1 : size)));
    }
    count += arrays.back()->length();
    if (arrays.size() > 1 && count > kMaxBytes / 4) return too_many_bytes();
  }
  if (arrays.empty()) arrays.push_back(TRY(arrow::MakeArrayOfNull(arrow::null(), 0)));
  result.values_ = arrays.size() == 1 ? arrays[0] : TRY(arrow::Concatenate(arrays));
  return result;
}

bool Operands::is_null_list(std::size_t argument, std::int64_t row) const {
  const Source& source = sources_[argument];
  return source.lists && source.lists->is_null(row);
}

SlotRange Operands::slots(std::size_t argument, std::int64_t row) const {
  const Source& source = sources_[argument];
  if (source.lists) {
    const SlotRange own = (*source.lists)[row];
    return {source.first_slot + *own.begin(), source.first_slot + *own.end()};
  }
  const auto slot = static_cast<std::int32_t>(source.first_slot + (source.is_constant ? 0 : row));
  return {slot, slot + 1};
}

std::strong_ordering Operands::compare(std::int32_t left_slot, std::int32_t right_slot) const {
  return nested::compare(*values_->data(), left_slot, *values_->data(), right_slot);
}

std::optional<Binding> bind_list_function(Call& call, const ListFunction& function) {
  const Roles& roles = function.roles;
  if (!call.expect_count(roles.size() - function.optional, roles.size())) return std::nullopt;
  const Type element = common_element_type(call, roles);
  if (!element || (function.compares && !expect_order(call, element))) return std::nullopt;
  const Type list = arrow::list(element);
  if (!expect_modest_type(call, list)) return std::nullopt;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!convert(call, i, roles[i], list)) return std::nullopt;
  }
  return Binding{
      function.type ? function.type : list, [function](const Invocation& run) -> Result<Vector> {
        return function.kernel(run, TRY(Operands::read(run.arguments, function.roles, run.size())));
      }};
}

BindFunction list_function(ListFunction function) {
  return
      [function = std::move(function)](Call& call) { return bind_list_function(call, function); };
}

bool expect_list(Call& call, std::size_t argument) {
  const Type type = call.type(argument);
  if (is_untyped_null(type)) return call.cast(argument, arrow::list(type));
  if (is_list(type)) return true;
  call.error(call.span(argument),
             fmt::format("{} needs a list here, not {}", call.name(), type_name(type)),
             is_text(type) ? "string_to_array splits text into a list" : "");
  return false;
}

bool expect_order(Call& call, const Type& type) {
  if (has_order(type)) return true;
  call.error(call.span(), fmt::format("comparing {} is not supported here", type_name(type)));
  return false;
}

bool expect_modest_type(Call& call, const Type& type) {
  int fields_left = kMaxTypeFields;
  if (fits(*type, kMaxTypeDepth, fields_left)) return true;
  call.error(call.span(), fmt::format("this value's type has more than {} levels or {} fields",
                                      kMaxTypeDepth, kMaxTypeFields));
  return false;
}

std::optional<int> find_field(Call& call, const Type& structure, std::size_t name_argument) {
  const std::optional<std::string> name = call.constant_text(name_argument);
  if (!name) return std::nullopt;
  std::vector<std::string> names;
  for (const auto& field : structure->fields()) {
    if (field->name() == *name) return static_cast<int>(names.size());
    names.push_back(field->name());
  }
  // Unquoted names fold to lower case, while an ABI's are in camel case.
  const auto is_alike = [&](const std::string& known) {
    return equals_ignoring_case(known, *name);
  };
  const auto alike = std::ranges::count_if(names, is_alike);
  if (alike == 1) return static_cast<int>(std::ranges::find_if(names, is_alike) - names.begin());
  // Goldsky's examples also call a decoded log's event_signature its name.
  if (alike == 0 && equals_ignoring_case(*name, "name") && names.size() >= 2 &&
      names[0] == "event_signature" && names[1] == "event_params") {
    return 0;
  }
  return call.error(call.span(name_argument), fmt::format("unknown field '{}'", *name),
                    alike == 0 ? suggest(*name, names) : "quote the name, to keep its capitals");
}

std::optional<Binding> bind_join(Call& call, Roles roles) {
  return bind_list_function(call, {.roles = std::move(roles), .kernel = join});
}

std::optional<Binding> bind_concatenation(Call& call) {
  int most = 1;
  for (std::size_t i = 0; i < call.size(); ++i) most = std::max(most, dimensions(call.type(i)));
  Roles roles;
  for (std::size_t i = 0; i < call.size(); ++i) {
    roles.push_back(dimensions(call.type(i)) == most ? Role::kList : Role::kElement);
  }
  return bind_join(call, std::move(roles));
}

}  // namespace penstock::sql::nested
