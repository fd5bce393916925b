#include "sql/functions/families.h"

namespace penstock::sql {

void add_number_functions(FunctionRegistry& /*registry*/) {}

}  // namespace penstock::sql
