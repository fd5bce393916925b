#include "sql/functions/families.h"

namespace penstock::sql {

void add_json_functions(FunctionRegistry& /*registry*/) {}

}  // namespace penstock::sql
