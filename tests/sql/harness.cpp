#include "sql/harness.h"

#include <algorithm>

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/hex.h"
#include "base/text/json.h"
#include "evm/functions/functions.h"
#include "sql/exec/scalar.h"
#include "support/check.h"

namespace penstock::sql {
namespace {

WideInteger read_wide(std::string_view digits) {
  const bool negative = digits.starts_with('-');
  const Uint256 magnitude = Uint256::from_decimal(digits.substr(negative ? 1 : 0)).value();
  return {negative, negative ? magnitude.negated() : magnitude};
}

Function wide_maker(std::string name, const Type& type) {
  return {.name = std::move(name), .bind = [type](Call& call) -> std::optional<Binding> {
            if (!call.expect({arrow::utf8()})) return std::nullopt;
            return Binding{type, row_kernel(read_wide)};
          }};
}

}  // namespace

FunctionRegistry Harness::product_functions(bool named_params) {
  FunctionRegistry registry = FunctionRegistry::builtin();
  evm::add_functions(registry, {.named_params = named_params, .folder = PENSTOCK_SOURCE_DIR});
  return registry;
}

Harness::Harness() {
  functions.add({.name = "word", .bind = scalar([](std::int64_t number) {
                                   return to_hex(WideInteger::from(number).bits.to_big_endian());
                                 })});
  functions.add(wide_maker("u256", uint256_type()));
  functions.add(wide_maker("i256", int256_type()));
}

void Harness::add_table(const std::string& name, const std::vector<std::string>& column_names,
                        const arrow::ArrayVector& columns) {
  arrow::FieldVector fields;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    fields.push_back(arrow::field(column_names[i], columns[i]->type()));
  }
  Batch batch{"s", arrow::RecordBatch::Make(arrow::schema(fields), columns[0]->length(), columns)};
  for (std::int64_t row = 1; row <= columns[0]->length(); ++row)
    batch.positions.push_back({row, 0});
  catalog.tables[name] = {batch.rows->schema()};
  inputs[name] = std::move(batch);
}

Result<Query> Harness::bind(std::string_view sql) const {
  Diagnostics diagnostics;
  if (const auto parsed = parse_query(sql, diagnostics)) {
    auto query = bind_query(*parsed, catalog, functions, diagnostics, {.allow_missing_from = true});
    if (query) return *query;
  }
  std::vector<std::string> lines;
  for (const Diagnostic& mistake : diagnostics.all()) {
    std::string marked(sql.substr(mistake.span.offset, mistake.span.length));
    std::ranges::replace(marked, '\n', ' ');
    lines.push_back(fmt::format("`{:.80}`: {}; {}", marked, mistake.message, mistake.hint));
  }
  return fail(fmt::to_string(fmt::join(lines, "\n")));
}

Result<Batch> Harness::run(std::string_view sql) const {
  EvalContext context;
  Batch output = TRY(TRY(bind(sql)).run(inputs, context));
  TRY(output.rows->ValidateFull());
  EXPECT_EQ(output.rows->num_rows(), output.size());
  EXPECT_TRUE(std::ranges::is_sorted(output.positions));
  return output;
}

ArrayPtr Harness::value_of(std::string_view expression) const {
  return test::must(run(fmt::format("SELECT {} AS v", expression))).rows->column(0);
}

std::vector<std::string> lines_of(const Batch& batch) {
  std::vector<std::string> lines(batch.size());
  for (std::int64_t row = 0; row < batch.size(); ++row) {
    for (const ArrayPtr& column : batch.rows->columns()) {
      if (!lines[row].empty()) lines[row] += ", ";
      append_json_value(lines[row], *column, row);
    }
  }
  return lines;
}

}  // namespace penstock::sql
