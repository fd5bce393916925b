#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>

namespace penstock {

enum class JsonNul : std::uint8_t {
  kEscape,   // As \u0000.
  kReplace,  // As U+FFFD, for readers that refuse \u0000, such as Postgres's jsonb.
};

// The text of a value that is not NULL, for types that have no better form: DataFusion's for dates,
// times and lengths of time, and otherwise Arrow's own.
std::string arrow_text(const arrow::Array& array, std::int64_t row);

// Appends `text` as a quoted JSON string. Ill-formed UTF-8 becomes U+FFFD.
void append_json_string(std::string& out, std::string_view text, JsonNul nul = JsonNul::kEscape);

// Appends one value. Numbers that a double cannot hold exactly by type (256-bit integers, decimals)
// are strings, as are NaN and the infinities; bytes are hex; times are ISO 8601.
void append_json_value(std::string& out, const arrow::Array& array, std::int64_t row,
                       JsonNul nul = JsonNul::kEscape);

// A scalar as in JSON, but without quotes or escapes. Ill-formed UTF-8 becomes U+FFFD.
std::string unquoted_text(const arrow::Array& array, std::int64_t row);

// Appends one row as an object.
void append_json_row(std::string& out, const arrow::RecordBatch& rows, std::int64_t row);

}  // namespace penstock
