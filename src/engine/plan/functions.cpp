#include "engine/plan/functions.h"

#include <utility>

namespace penstock::engine {

sql::FunctionRegistry make_functions(const evm::FunctionOptions& evm_options,
                                     lookup::Tables tables) {
  auto functions = sql::FunctionRegistry::builtin();
  functions.add_family("Chains and dynamic tables", [&](sql::FunctionRegistry& registry) {
    evm::add_functions(registry, evm_options);
    registry.add(lookup::check_function(std::move(tables)));
  });
  return functions;
}

}  // namespace penstock::engine
