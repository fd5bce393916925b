#pragma once

// Rows and their schema as bytes. Both forms are stored, so a change needs a new state store
// version.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>

#include "base/error.h"

namespace penstock::sinks::outbox {

Result<std::string> encode_schema(const arrow::Schema& schema);
Result<std::shared_ptr<arrow::Schema>> decode_schema(std::string_view bytes);

// Whether `encode_row` takes values of this type.
bool can_encode(const arrow::DataType& type);

std::string encode_row(const arrow::RecordBatch& rows, std::int64_t row);
Result<std::shared_ptr<arrow::RecordBatch>> decode_rows(
    const std::shared_ptr<arrow::Schema>& schema, std::span<const std::string> rows);

}  // namespace penstock::sinks::outbox
