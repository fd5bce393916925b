#include "sql/functions/text/text.h"

#include "sql/functions/families.h"

namespace penstock::sql {

void add_text_functions(FunctionRegistry& registry) {
  add_like(registry);
  add_strings(registry);
  add_letter_case(registry);
}

}  // namespace penstock::sql
