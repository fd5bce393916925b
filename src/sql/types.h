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
bool is_integer(const Type& type);  // Signed, of up to 64 bits.
bool is_double(const Type& type);
bool is_number(const Type& type);  // An integer or a double.
bool is_wide(const Type& type);    // 256 bits, signed or not.

// The name to use in messages, such as BIGINT.
std::string type_name(const Type& type);

// The type that values of both convert to without a CAST, or null if there is none.
Type common_type(const Type& left, const Type& right);

}  // namespace penstock::sql
