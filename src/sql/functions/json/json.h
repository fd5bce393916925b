#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "sql/function.h"
#include "sql/functions/json/document.h"
#include "sql/registry.h"

namespace penstock::sql::json {

// Of one column of a batch. A function that passes it may stop early, since its call will fail.
inline constexpr std::size_t kMaxTextBytes = INT32_MAX;

// One row of a call, and a parser to use for it.
struct Row {
  const Invocation& call;
  std::int64_t number;
  Parser& parser;

  std::optional<std::string_view> text(std::size_t argument) const;
};

// The function appends the row's text to `out`, or leaves it alone and returns false for NULL.
Binding text_binding(std::function<Result<bool>(const Row&, std::string& out)> function);
Binding boolean_binding(std::function<Result<std::optional<bool>>(const Row&)> function);

// The place in `choices` of a constant argument, ignoring case. Reports its own mistakes.
std::optional<std::size_t> choice(Call& call, std::size_t argument,
                                  std::initializer_list<std::string_view> choices);

void add_readers(FunctionRegistry& registry);
void add_builders(FunctionRegistry& registry);
void add_clickhouse_tuples(FunctionRegistry& registry);

}  // namespace penstock::sql::json
