#pragma once

#include <string>
#include <string_view>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "sql/types.h"

namespace penstock::inline formats {

// The names that `schema` uses.
Result<sql::Type> type_named(std::string_view name);
std::string name_of_type(const sql::Type& type);

// Our type for one of Parquet's; null if there is none.
sql::Type supported_type(const sql::Type& type);
// The type that holds the values of both without loss; null if there is none.
sql::Type type_for_both(const sql::Type& left, const sql::Type& right);

// A stored form.
Result<std::string> encode_columns(const arrow::FieldVector& columns);
Result<arrow::FieldVector> decode_columns(std::string_view encoded);

}  // namespace penstock::inline formats
