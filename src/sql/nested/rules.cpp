#include "sql/nested/rules.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>

namespace penstock::sql::nested {

bool is_nested(const Type& type) { return arrow::is_nested(type->id()); }
std::string type_name(const Type& type) { return type->ToString(); }
Type common_type(const Type& /*left*/, const Type& /*right*/) { return nullptr; }

std::optional<Binding> bind_cast(const Type& /*from*/, const Type& /*to*/, OnBadValue /*policy*/) {
  return std::nullopt;
}

std::optional<Binding> bind_operator(Call& call) {
  return call.error(call.span(), "this operator on lists and structs is not supported");
}

}  // namespace penstock::sql::nested
