#pragma once

#include "sql/registry.h"

namespace penstock::sql::text {

void add_like(FunctionRegistry& registry);
void add_joining(FunctionRegistry& registry);
void add_strings(FunctionRegistry& registry);
void add_letter_case(FunctionRegistry& registry);
void add_searching(FunctionRegistry& registry);
void add_splitting(FunctionRegistry& registry);
void add_rewriting(FunctionRegistry& registry);
void add_regex_functions(FunctionRegistry& registry);
void add_urls(FunctionRegistry& registry);
void add_encodings(FunctionRegistry& registry);
void add_hashes(FunctionRegistry& registry);
void add_uuids(FunctionRegistry& registry);

}  // namespace penstock::sql::text
