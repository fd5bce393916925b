#include "sql/registry.h"

#include <utility>

#include "sql/functions/families.h"

namespace penstock::sql {

FunctionRegistry FunctionRegistry::builtin() {
  FunctionRegistry registry;
  add_logic(registry);
  add_comparisons(registry);
  add_arithmetic(registry);
  add_like(registry);
  add_strings(registry);
  add_letter_case(registry);
  return registry;
}

void FunctionRegistry::add(Function function) {
  by_name_[function.name] = functions_.size();
  for (const std::string& alias : function.aliases) by_name_[alias] = functions_.size();
  functions_.push_back(std::move(function));
}

const Function* FunctionRegistry::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &functions_[found->second];
}

std::vector<std::string> FunctionRegistry::names() const {
  std::vector<std::string> result;
  for (const auto& [name, index] : by_name_) {
    if (!functions_[index].is_operator()) result.push_back(name);
  }
  return result;
}

}  // namespace penstock::sql
