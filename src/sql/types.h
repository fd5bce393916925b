#pragma once

#include <memory>
#include <string>

#include <arrow/type_fwd.h>

namespace penstock::sql {

// SQL types are Arrow's. A bare NULL has arrow::null(), which converts to any other.
using Type = std::shared_ptr<arrow::DataType>;

bool is_untyped_null(const Type& type);
bool is_text(const Type& type);
bool is_boolean(const Type& type);
bool is_binary(const Type& type);
bool is_integer(const Type& type);  // Signed or not, of up to 64 bits.
bool is_double(const Type& type);
bool is_floating(const Type& type);  // FLOAT or DOUBLE.
bool is_decimal(const Type& type);   // Of up to 76 digits.
bool is_wide(const Type& type);      // A 256-bit integer, signed or not.
bool is_big(const Type& type);       // A 256-bit integer, or a decimal of more than 76 digits.
bool is_number(const Type& type);    // An integer, floating, decimal or big.

// The name to use in messages, such as BIGINT.
std::string type_name(const Type& type);

// The type that values of both convert to without a CAST, or null if there is none.
Type common_type(const Type& left, const Type& right);
// The same, but text and a number make text, as they do in a comparison, CASE or UNION ALL.
Type common_type_or_text(const Type& left, const Type& right);
// The same, but text and a number make a number, as they do in coalesce.
Type common_type_or_number(const Type& left, const Type& right);

}  // namespace penstock::sql
