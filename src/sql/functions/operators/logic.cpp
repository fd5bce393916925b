#include "sql/functions/operators/operators.h"
#include "sql/scalar.h"

namespace penstock::sql {
namespace {

Result<Vector> is_null(const Invocation& call) {
  Writer<bool> result(call.type, call.size());
  for (std::int64_t row = 0; row < call.size(); ++row)
    result.append(call.arguments[0].is_null(row));
  return result.finish();
}

}  // namespace

void add_logic(FunctionRegistry& registry) {
  registry.add({.name = "NOT",
                .signature = "NOT boolean",
                .description = "The opposite truth value; NULL stays NULL.",
                .example = {"NOT 1 > 2", "true"},
                .bind = scalar([](bool value) { return !value; })});
  registry.add({.name = "IS NULL",
                .signature = "value IS [NOT] NULL",
                .description = "Whether a value of any type is NULL. The answer is never NULL.",
                .example = {"'' IS NULL", "false"},
                .bind = [](Call&) { return Binding{arrow::boolean(), is_null}; }});
}

}  // namespace penstock::sql
