#include "sql/functions/operators/operators.h"

#include "sql/functions/families.h"

namespace penstock::sql {

void add_operators(FunctionRegistry& registry) {
  add_logic(registry);
  add_comparisons(registry);
  add_arithmetic(registry);
  add_bit_operators(registry);
  add_conditionals(registry);
  add_type_inspection(registry);
}

}  // namespace penstock::sql
