#pragma once

// What lists, structs and maps add to the rules for types and casts.

#include <optional>
#include <string>

#include "sql/exec/cast.h"
#include "sql/function.h"

namespace penstock::sql::nested {

bool is_nested(const Type& type);

// In these, at least one type is nested. Each gives nothing where the combination has no meaning.
std::string own_type_name(const Type& type);
Type own_common_type(const Type& left, const Type& right);
std::optional<Binding> bind_own_cast(const Type& from, const Type& to, OnBadValue policy);
// For the operator that `call` names: a comparison or ||. Reports its own mistakes.
std::optional<Binding> bind_operator(Call& call);

}  // namespace penstock::sql::nested
