#include "sql/functions/text/parameters.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <arrow/type.h>

namespace penstock::sql::text {
namespace {

bool convert(Call& call, std::size_t argument, Parameter kind) {
  const bool binary = call.type(argument)->id() == arrow::Type::BINARY;
  switch (kind) {
    case Parameter::kText:
      return call.coerce(argument, arrow::utf8());
    case Parameter::kAnyAsText:
      return call.cast(argument, arrow::utf8());
    case Parameter::kBytes:
      return binary || call.coerce(argument, arrow::utf8());
    case Parameter::kAnyAsBytes:
      return binary || call.cast(argument, arrow::utf8());
    case Parameter::kInteger:
      return call.coerce(argument, arrow::int64());
  }
  std::unreachable();
}

}  // namespace

bool Parameters::accept(Call& call) const {
  if (!call.expect_count(kinds.size() - optional, last_repeats ? SIZE_MAX : kinds.size())) {
    return false;
  }
  bool fits = true;
  for (std::size_t i = 0; i < call.size(); ++i) {
    fits = convert(call, i, kinds[std::min(i, kinds.size() - 1)]) && fits;
  }
  return fits;
}

BindFunction binder(Parameters parameters, Type result, Kernel kernel) {
  return
      [parameters = std::move(parameters), binding = Binding{std::move(result), std::move(kernel)}](
          Call& call) -> std::optional<Binding> {
        if (!parameters.accept(call)) return std::nullopt;
        return binding;
      };
}

}  // namespace penstock::sql::text
