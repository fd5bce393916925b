#pragma once

// What dates, times, timestamps and intervals add to the rules for types, casts and arithmetic.

#include <optional>
#include <string>

#include "sql/exec/cast.h"
#include "sql/function.h"
#include "sql/parse/ast.h"

namespace penstock::sql::temporal {

bool is_temporal(const Type& type);
// Null if the name is not that of a temporal type.
Type cast_target(const ast::TypeName& written);

// In these, at least one type is temporal. Each gives nothing where the combination has no meaning.
std::string own_type_name(const Type& type);
Type own_common_type(const Type& left, const Type& right);
std::optional<Binding> bind_own_cast(const Type& from, const Type& to, OnBadValue policy);
// For the operator that `call` names. Reports its own mistakes.
std::optional<Binding> bind_arithmetic(Call& call);

}  // namespace penstock::sql::temporal
