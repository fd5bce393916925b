#pragma once

#include <memory>
#include <string_view>

#include <arrow/type_fwd.h>

#include "base/error.h"

namespace penstock::sources {

// The inverse of `append_json_row`. A column that the object lacks is NULL, and a key that is no
// column is left out.
Result<std::shared_ptr<arrow::RecordBatch>> row_from_json(
    std::string_view json, const std::shared_ptr<arrow::Schema>& schema);

}  // namespace penstock::sources
