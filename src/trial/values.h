#pragma once

// Values as test files spell them.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/batch.h"
#include "config/yaml.h"
#include "formats/cells.h"
#include "sql/exec/vector.h"

namespace penstock::trial {

using config::Yaml;

// JSON, which is YAML too, and has no control characters.
std::string spelled(const arrow::Array& column, std::int64_t row);
std::string spelled_text(std::string_view text);
std::string spelled_name(std::string_view name);
// As it was written, on one line.
std::string spelled(const Yaml& value);
// A map of those of the named columns that the rows have.
std::string spelled_row(const arrow::RecordBatch& rows, std::int64_t row,
                        std::span<const std::string> columns);
// Cut short if it is long.
std::string abridged(std::string text);
// "1 row", "2 rows" or "no row".
std::string count_of(std::int64_t count, std::string_view noun);

// Numbers and times are compared by value, and addresses in any letter case.
bool matches(const Yaml& written, const arrow::Array& column, std::int64_t row);

// A null pointer is NULL. The misfit's row is the value's place.
Fitted<sql::ArrayPtr> column_of(std::span<const Yaml* const> values, const sql::Type& type);

// The batches' rows, one after the other. They may be of several streams.
Result<Batch> joined(const std::shared_ptr<arrow::Schema>& schema, std::span<const Batch> batches);

}  // namespace penstock::trial
