#include "sql/registry.h"

#include <utility>

#include "sql/functions/families.h"

namespace penstock::sql {

FunctionRegistry FunctionRegistry::builtin() {
  FunctionRegistry registry;
  registry.add_family("Operators", add_operators);
  registry.add_family("Numbers", add_number_functions);
  registry.add_family("Text and bytes", add_text_functions);
  registry.add_family("Dates and times", add_time_functions);
  registry.add_family("Lists and structs", add_nested_functions);
  registry.add_family("JSON", add_json_functions);
  return registry;
}

void FunctionRegistry::add(Function function) {
  by_name_[function.name] = functions_.size();
  for (const std::string& alias : function.aliases) by_name_[alias] = functions_.size();
  functions_.push_back(std::move(function));
}

void FunctionRegistry::add_family(std::string_view family,
                                  const std::function<void(FunctionRegistry&)>& add_members) {
  const std::size_t first = functions_.size();
  add_members(*this);
  for (std::size_t i = first; i < functions_.size(); ++i) functions_[i].family = family;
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
