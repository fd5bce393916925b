#pragma once

#include <string_view>

#include "sql/plan.h"

namespace penstock::sql {

// A kernel that gives a struct, and can save work if the query never reads one of its fields.
struct SparingKernel {
  Kernel whole;
  std::string_view field;
  Kernel without_field;  // The same, but the field may have any value of its type.

  Result<Vector> operator()(const Invocation& call) const { return whole(call); }
};

// Puts `without_field` in the place of each SparingKernel whose field is certainly not read.
void spare_unread_fields(Plan& plan);

}  // namespace penstock::sql
