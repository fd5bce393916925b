#pragma once

#include <string>

#include <arrow/type_fwd.h>

namespace penstock::cli {

// Aligned columns under their names. NULL reads "NULL".
std::string as_table(const arrow::RecordBatch& rows);
std::string as_json_lines(const arrow::RecordBatch& rows);
// With a header. NULL is an empty field, and empty text is "".
std::string as_csv(const arrow::RecordBatch& rows);

}  // namespace penstock::cli
