#include "formats/json_row.h"

#include <algorithm>
#include <vector>

#include <arrow/record_batch.h>
#include <fmt/format.h>

#include "formats/json_cells.h"

namespace penstock::inline formats {

Result<std::shared_ptr<arrow::RecordBatch>> row_from_json(
    std::string_view json, const std::shared_ptr<arrow::Schema>& schema) {
  Documents documents(json);
  const auto object = documents.read(json.size());
  if (!object) return fail("the row " + object.error().message);
  const auto row = rows_from_objects({&*object, 1}, schema);
  if (!row) return fail(row.error().problem);
  return *row;
}

Fitted<std::shared_ptr<arrow::RecordBatch>> rows_from_objects(
    Cells objects, const std::shared_ptr<arrow::Schema>& schema) {
  arrow::ArrayVector columns;
  std::vector<const Cell*> cells(objects.size());
  for (const auto& field : schema->fields()) {
    for (std::size_t row = 0; row < objects.size(); ++row)
      cells[row] = member_named(*objects[row], field->name());
    auto column = make_column(cells, field->type(), /*is_declared=*/true);
    if (column) {
      columns.push_back(*std::move(column));
      continue;
    }
    // A cell's own row counts documents, and one of those may hold many objects.
    std::uint32_t row = 0;
    while (row + 1 < cells.size() &&
           make_column({&cells[row], 1}, field->type(), /*is_declared=*/true))
      ++row;
    return std::unexpected(
        Misfit{row, fmt::format("column '{}': {}", field->name(), column.error().problem)});
  }
  return arrow::RecordBatch::Make(schema, std::ssize(objects), std::move(columns));
}

const Cell* member_named(const Cell& object, std::string_view name) {
  const auto member = std::ranges::find(object.members, name, &Cell::name);
  return member == object.members.end() ? nullptr : &*member;
}

}  // namespace penstock::inline formats
