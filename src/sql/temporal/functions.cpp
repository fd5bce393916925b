#include "sql/functions/families.h"

namespace penstock::sql {

void add_time_functions(FunctionRegistry& /*registry*/) {}

}  // namespace penstock::sql
