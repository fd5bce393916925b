#pragma once

#include "evm/functions/functions.h"
#include "lookup/check_function.h"
#include "sql/registry.h"

namespace penstock::engine {

// Every function that a pipeline's SQL may use.
sql::FunctionRegistry make_functions(const evm::FunctionOptions& evm_options,
                                     lookup::Tables tables);

}  // namespace penstock::engine
