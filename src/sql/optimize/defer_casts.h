#pragma once

#include "sql/plan.h"

namespace penstock::sql {

// Moves a subquery's casts, divisions and remote calls to the places that use their results, as
// DataFusion does by merging projections. There they run only for the rows that a filter or CASE
// lets through.
void defer_casts(Plan& plan);

}  // namespace penstock::sql
