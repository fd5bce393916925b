#include "transforms/row_mapping.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/json.h"
#include "base/text/text.h"
#include "formats/json_row.h"

namespace penstock::transforms {
namespace {

constexpr std::size_t kRowBytesShown = 600;
constexpr std::size_t kMostStraysNamed = 20;

bool is_exact_number(const sql::Type& type) {
  return sql::is_number(type) && !sql::is_floating(type);
}

// Only a double is printed with an exponent, and from 2^53 on it stands for several integers.
bool is_large_double(std::string_view text) {
  double number = 0;
  return text.find_first_of("eE") != std::string_view::npos &&
         std::from_chars(text.begin(), text.end(), number).ptr == text.end() &&
         std::abs(number) >= 0x1p53;
}

}  // namespace

Error rounded(std::string_view column, std::string_view value) {
  return {fmt::format("column '{}': {:?} has been rounded by a double", column, value),
          "keep such numbers as text or BigInt, and return their digits as text"};
}

std::unexpected<Error> fail_at(const Batch& input, std::int64_t row, Error error) {
  if (error.retry == Retry::kStopped) return stopped();
  std::string json;
  append_json_row(json, *input.rows, row);
  if (json.size() > kRowBytesShown) json = repair_utf8(json.substr(0, kRowBytesShown)) + "...";
  error.message += "; the row is " + json;
  const Position at = input.positions[row];
  return std::unexpected(std::move(error).during(
      fmt::format("row at {}:{} of '{}'", at.unit, at.index, input.stream)));
}

RowMapping::RowMapping(const config::NodeContext& node, std::string_view columns_key)
    : from_{node.settings.text_or("from", ""), node.settings.span("from")},
      owner_(node.settings.owner()),
      columns_key_(columns_key),
      log_(node.log) {
  for (auto& column : node.settings.list("primary_key")) key_.push_back(std::move(column.value));
}

std::optional<sql::TableInfo> RowMapping::bind(const connector::BindContext& context) {
  const auto is_operation = [](const auto& field) { return field->name() == kOperationColumn; };
  from_.value = context.inputs.front();
  given_ = context.catalog.tables.at(from_.value).schema;
  arrow::FieldVector fields = given_->fields();
  std::erase_if(fields, is_operation);
  fields = columns_from(std::move(fields));
  std::erase_if(fields, is_operation);
  columns_ = arrow::schema(fields);
  if (auto operation = given_->GetFieldByName(std::string(kOperationColumn)))
    fields.push_back(std::move(operation));
  schema_ = arrow::schema(std::move(fields));
  return sql::TableInfo{schema_};
}

Result<Batch> RowMapping::run(const sql::Inputs& inputs, sql::EvalContext& context) const {
  const auto input = inputs.find(from_.value);
  if (input != inputs.end() && input->second.size() > 0) return map(input->second, context.stop());
  return Batch{.rows = TRY(arrow::RecordBatch::MakeEmpty(schema_))};
}

Result<Batch> RowMapping::rows_of(Cells objects, const Batch& input,
                                  std::span<const std::int32_t> origins) const {
  const auto rows = rows_from_objects(objects, columns_);
  if (!rows) {
    return fail_at(input, origins[rows.error().row],
                   {rows.error().problem, fmt::format("correct the value, or give the column "
                                                      "another type under `{}`",
                                                      columns_key_)});
  }
  for (const auto& field : columns_->fields()) {
    if (!is_exact_number(field->type())) continue;
    for (const auto& [object, origin] : std::views::zip(objects, origins)) {
      const Cell* cell = member_named(*object, field->name());
      if (cell != nullptr && is_large_double(cell->text))
        return fail_at(input, origin, rounded(field->name(), cell->text));
    }
  }
  std::vector<int> kept;
  if (schema_->num_fields() > columns_->num_fields())
    kept.push_back(given_->GetFieldIndex(std::string(kOperationColumn)));
  Batch output =
      TRY(Batch{input.stream, TRY(input.rows->SelectColumns(kept)), input.positions}.take(origins));
  arrow::ArrayVector columns = (*rows)->columns();
  columns.append_range(output.rows->columns());
  output.rows = arrow::RecordBatch::Make(schema_, output.size(), std::move(columns));
  return output;
}

void RowMapping::note_member(std::string_view name) const {
  const std::string column(name);
  if (schema_->GetFieldIndex(column) >= 0 || given_->GetFieldIndex(column) >= 0) return;
  const std::scoped_lock lock(mutex_);
  if (strays_.size() == kMostStraysNamed || !strays_.insert(column).second) return;
  log_.warn(
      "{} gives {:?}, which is none of its columns and is left out; to keep it, declare it "
      "under `{}`",
      owner_, name.substr(0, kRowBytesShown), columns_key_);
}

}  // namespace penstock::transforms
