#pragma once

#include <string>

#include "sql/registry.h"

namespace penstock::cli {

// The page docs/functions.md, in Markdown.
std::string function_reference(const sql::FunctionRegistry& functions);

}  // namespace penstock::cli
