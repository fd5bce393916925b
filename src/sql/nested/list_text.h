#pragma once

// Lists as text.

#include <optional>

#include "sql/exec/cast.h"
#include "sql/function.h"

namespace penstock::sql::nested {

// For CAST: "[1, , 3]", with nothing for NULL. Empty if the elements have no text form.
std::optional<Binding> bind_list_to_text(const Type& list, OnBadValue policy);
std::optional<Binding> bind_array_to_string(Call& call);

}  // namespace penstock::sql::nested
