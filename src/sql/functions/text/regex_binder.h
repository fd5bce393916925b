#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#include "base/error.h"
#include "sql/function.h"
#include "sql/functions/text/parameters.h"
#include "sql/functions/text/regex.h"
#include "sql/functions/text/rows.h"

namespace penstock::sql::text {

// A function whose first two arguments are a text and a pattern.
struct RegexFunction {
  Parameters parameters;
  Type result;
  std::function<Result<>(const Regex&, const Row&, Output&)> apply;
  Result<Regex> (*compile)(std::string_view pattern, std::string_view flags) = Regex::compile;
  std::size_t flags_argument = SIZE_MAX;
  std::size_t strict = SIZE_MAX;  // As for each_row.
  bool invalid_pattern_gives_null = false;
};

// Compiles a constant pattern once, and remembers the latest ones of a column.
BindFunction regex_binder(RegexFunction function);

}  // namespace penstock::sql::text
