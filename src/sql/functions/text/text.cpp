#include "sql/functions/text/text.h"

#include "sql/functions/families.h"

namespace penstock::sql {

void add_text_functions(FunctionRegistry& registry) {
  text::add_like(registry);
  text::add_joining(registry);
  text::add_strings(registry);
  text::add_letter_case(registry);
  text::add_searching(registry);
  text::add_splitting(registry);
  text::add_rewriting(registry);
  text::add_regex_functions(registry);
  text::add_urls(registry);
  text::add_encodings(registry);
  text::add_hashes(registry);
  text::add_uuids(registry);
}

}  // namespace penstock::sql
