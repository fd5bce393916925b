#include "sql/exec/scalar.h"
#include "sql/functions/operators/operators.h"

namespace penstock::sql {
namespace {

Result<Vector> is_null(const Invocation& call) {
  return write_rows<bool>(call, [&](std::int64_t row) { return call.arguments[0].is_null(row); });
}

// An empty `wanted` stands for UNKNOWN.
BindFunction truth_test(std::optional<bool> wanted) {
  return [wanted](Call& call) -> std::optional<Binding> {
    if (!call.expect({arrow::boolean()})) return std::nullopt;
    return Binding{arrow::boolean(), [wanted](const Invocation& rows) {
                     const Reader<bool> truth(rows.arguments[0]);
                     return write_rows<bool>(rows, [&](std::int64_t row) {
                       return truth.is_null(row) ? !wanted.has_value() : wanted == truth[row];
                     });
                   }};
  };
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
  registry.add({.name = "IS TRUE",
                .signature = "boolean IS [NOT] TRUE",
                .description = "Whether the value is true. The answer is never NULL.",
                .example = {"NULL IS TRUE", "false"},
                .bind = truth_test(true)});
  registry.add({.name = "IS FALSE",
                .signature = "boolean IS [NOT] FALSE",
                .description = "Whether the value is false. The answer is never NULL.",
                .example = {"(1 > 2) IS FALSE", "true"},
                .bind = truth_test(false)});
  registry.add({.name = "IS UNKNOWN",
                .signature = "boolean IS [NOT] UNKNOWN",
                .description = "Whether the value is NULL.",
                .example = {"(1 > NULL) IS UNKNOWN", "true"},
                .bind = truth_test(std::nullopt)});
}

}  // namespace penstock::sql
