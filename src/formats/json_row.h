#pragma once

#include <memory>
#include <span>
#include <string_view>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "formats/cells.h"

namespace penstock::inline formats {

// The inverse of `append_json_row`. A column that the object lacks is NULL, and a key that is no
// column is left out.
Result<std::shared_ptr<arrow::RecordBatch>> row_from_json(
    std::string_view json, const std::shared_ptr<arrow::Schema>& schema);

// The same for objects that are parsed. The misfit's row is its object's place among them.
Fitted<std::shared_ptr<arrow::RecordBatch>> rows_from_objects(
    Cells objects, const std::shared_ptr<arrow::Schema>& schema);

// Null if the cell has no such member.
const Cell* member_named(const Cell& object, std::string_view name);

}  // namespace penstock::inline formats
