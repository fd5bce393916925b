#include "sources/formats/json_row.h"

#include <algorithm>
#include <array>

#include <arrow/record_batch.h>
#include <fmt/format.h>

#include "sources/formats/json_cells.h"

namespace penstock::sources {

Result<std::shared_ptr<arrow::RecordBatch>> row_from_json(
    std::string_view json, const std::shared_ptr<arrow::Schema>& schema) {
  Documents documents(json);
  const auto object = documents.read(json.size());
  if (!object) return fail("the row " + object.error().message);
  const std::span<const Cell> members = (*object)->members;
  arrow::ArrayVector columns;
  for (const auto& field : schema->fields()) {
    const auto member = std::ranges::find(members, field->name(), &Cell::name);
    const std::array<const Cell*, 1> cells{member == members.end() ? nullptr : &*member};
    const auto column = make_column(cells, field->type(), /*is_declared=*/true);
    if (!column) return fail(fmt::format("column '{}': {}", field->name(), column.error().problem));
    columns.push_back(*column);
  }
  return arrow::RecordBatch::Make(schema, 1, std::move(columns));
}

}  // namespace penstock::sources
