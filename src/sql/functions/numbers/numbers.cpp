#include "sql/functions/numbers/numbers.h"

#include "sql/functions/families.h"

namespace penstock::sql {

void add_number_functions(FunctionRegistry& registry) {
  add_rounding(registry);
  add_real_functions(registry);
  add_integer_functions(registry);
  add_big_number_functions(registry);
}

}  // namespace penstock::sql
