#include "sql/nested/functions.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sql/functions/families.h"

namespace penstock::sql {

void nested::add_with_list_names(FunctionRegistry& registry, Function function) {
  constexpr std::string_view kPrefix = "array_";
  std::vector<std::string> names = function.aliases;
  names.insert(names.begin(), function.name);
  for (const std::string& name : names) {
    if (name.starts_with(kPrefix))
      function.aliases.push_back("list_" + name.substr(kPrefix.size()));
  }
  registry.add(std::move(function));
}

void add_nested_functions(FunctionRegistry& registry) {
  nested::add_access(registry);
  nested::add_unnest(registry);
  nested::add_measures(registry);
  nested::add_searches(registry);
  nested::add_reshaping(registry);
  nested::add_series(registry);
  nested::add_struct_lists(registry);
}

}  // namespace penstock::sql
