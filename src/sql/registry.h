#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sql/function.h"

namespace penstock::sql {

// The functions and operators that a query may use.
class FunctionRegistry {
 public:
  static FunctionRegistry builtin();

  // Takes over the name and the aliases from any earlier function.
  void add(Function function);
  // Files what `add_members` adds under one heading of the reference.
  void add_family(std::string_view family,
                  const std::function<void(FunctionRegistry&)>& add_members);

  // By name or alias; null if there is none. Valid until the next add().
  const Function* find(std::string_view name) const;
  // The names and aliases of functions, without operators.
  std::vector<std::string> names() const;
  // In the order added.
  const std::vector<Function>& all() const { return functions_; }

 private:
  std::vector<Function> functions_;
  std::map<std::string, std::size_t, std::less<>> by_name_;
};

}  // namespace penstock::sql
