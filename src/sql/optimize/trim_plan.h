#pragma once

#include "sql/plan.h"

namespace penstock::sql {

// Takes out the work that the result does not depend on, as DataFusion does, so that it cannot fail
// either: unread steps and columns, and a subquery's values for rows that its reader filters out.
void trim_plan(Plan& plan);

}  // namespace penstock::sql
