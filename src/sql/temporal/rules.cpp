#include "sql/temporal/rules.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>

namespace penstock::sql::temporal {

bool is_temporal(const Type& type) {
  return arrow::is_temporal(type->id()) || arrow::is_interval(type->id()) ||
         type->id() == arrow::Type::DURATION;
}

Type cast_target(const ast::TypeName& /*written*/) { return nullptr; }
std::string type_name(const Type& type) { return type->ToString(); }
Type common_type(const Type& /*left*/, const Type& /*right*/) { return nullptr; }

std::optional<Binding> bind_cast(const Type& /*from*/, const Type& /*to*/, OnBadValue /*policy*/) {
  return std::nullopt;
}

std::optional<Binding> bind_arithmetic(Call& call) {
  return call.error(call.span(), "arithmetic on dates and times is not supported");
}

}  // namespace penstock::sql::temporal
