#pragma once

#include <cstdint>
#include <optional>

#include "base/error.h"
#include "sql/function.h"
#include "sql/parse/ast.h"

namespace penstock::sql {

enum class OnBadValue : std::uint8_t { kFail, kGiveNull };

Result<Type> cast_target(const ast::TypeName& written);

// A kernel of one argument. Empty if the conversion is not supported.
std::optional<Binding> bind_cast(const Type& from, const Type& to, OnBadValue policy);

// Passes the result of `first` to `second`, which takes one argument.
Binding chain(Binding first, Binding second);

}  // namespace penstock::sql
