#pragma once

// Values in ClickHouse's RowBinary format. The server would wrap, cut or default what does not fit
// a column, so values are converted here, to the very type that the table has.

#include <cstdint>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "sinks/clickhouse/column_type.h"

namespace penstock::sinks::clickhouse {

void append_length(std::string& out, std::uint64_t length);
void append_string(std::string& out, std::string_view text);

// Whether some values of `from` can be written as `to`.
bool can_convert(const arrow::DataType& from, const ColumnType& to);

// Needs `can_convert`. Fails on a value that the type cannot hold.
Result<> append_value(std::string& out, const arrow::Array& array, std::int64_t row,
                      const ColumnType& type);

// NULL, or else zero or empty.
void append_blank(std::string& out, const ColumnType& type);

// As SQL, the bytes of one value that is neither NULL nor nested.
std::string literal_of(std::string_view bytes, const ColumnType& type);

}  // namespace penstock::sinks::clickhouse
