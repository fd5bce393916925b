#include "sql/functions/families.h"

namespace penstock::sql {

void add_nested_functions(FunctionRegistry& /*registry*/) {}

}  // namespace penstock::sql
