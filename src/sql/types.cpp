#include "sql/types.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/wide_int.h"
#include "sql/nested/rules.h"
#include "sql/temporal/rules.h"

namespace penstock::sql {

bool is_untyped_null(const Type& type) { return type->id() == arrow::Type::NA; }
bool is_text(const Type& type) { return type->id() == arrow::Type::STRING; }
bool is_boolean(const Type& type) { return type->id() == arrow::Type::BOOL; }
bool is_integer(const Type& type) { return arrow::is_signed_integer(type->id()); }
bool is_double(const Type& type) { return type->id() == arrow::Type::DOUBLE; }
bool is_number(const Type& type) { return is_integer(type) || is_double(type); }
bool is_wide(const Type& type) { return is_uint256(*type) || is_int256(*type); }

std::string type_name(const Type& type) {
  if (is_wide(type)) return is_uint256(*type) ? "U256" : "I256";
  if (nested::is_nested(type)) return nested::type_name(type);
  if (temporal::is_temporal(type)) return temporal::type_name(type);
  switch (type->id()) {
    case arrow::Type::NA:
      return "NULL";
    case arrow::Type::BOOL:
      return "BOOLEAN";
    case arrow::Type::INT8:
      return "TINYINT";
    case arrow::Type::INT16:
      return "SMALLINT";
    case arrow::Type::INT32:
      return "INT";
    case arrow::Type::INT64:
      return "BIGINT";
    case arrow::Type::DOUBLE:
      return "DOUBLE";
    case arrow::Type::STRING:
      return "TEXT";
    default:
      return type->ToString();
  }
}

Type common_type(const Type& left, const Type& right) {
  if (is_untyped_null(left)) return right;
  if (is_untyped_null(right) || left->Equals(*right)) return left;
  if (nested::is_nested(left) || nested::is_nested(right)) return nested::common_type(left, right);
  if (temporal::is_temporal(left) || temporal::is_temporal(right)) {
    return temporal::common_type(left, right);
  }
  if (is_integer(left) && is_integer(right)) {
    return left->byte_width() > right->byte_width() ? left : right;
  }
  if (is_integer(left) && (is_double(right) || is_wide(right))) return right;
  if (is_integer(right) && (is_double(left) || is_wide(left))) return left;
  return nullptr;
}

}  // namespace penstock::sql
