#pragma once

#include <memory>

#include <arrow/type_fwd.h>

#include "base/error.h"

namespace penstock::sinks {

// A whole file. Numbers of over 38 digits are text, since readers would make doubles of them.
Result<std::shared_ptr<arrow::Buffer>> parquet_file_of(const arrow::RecordBatch& rows);

}  // namespace penstock::sinks
