#include "sql/types.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/wide/wide_decimal.h"
#include "base/wide/wide_int.h"
#include "sql/nested/rules.h"
#include "sql/numbers/rules.h"
#include "sql/temporal/rules.h"

namespace penstock::sql {
namespace {

// To Turbo a 256-bit column is a signed decimal, so `CASE ... THEN amount ELSE -1 END` must work.
Type common_type_with_sign(const Type& left, const Type& right) {
  Type common = common_type(left, right);
  const bool any_signed =
      arrow::is_signed_integer(left->id()) || arrow::is_signed_integer(right->id());
  if (!common || !any_signed || !common->Equals(*uint256_type())) return common;
  return numbers::decimal_type(numbers::size_of(common));
}

}  // namespace

bool is_untyped_null(const Type& type) { return type->id() == arrow::Type::NA; }
bool is_text(const Type& type) { return type->id() == arrow::Type::STRING; }
bool is_boolean(const Type& type) { return type->id() == arrow::Type::BOOL; }
bool is_binary(const Type& type) { return type->id() == arrow::Type::BINARY; }
bool is_integer(const Type& type) { return arrow::is_integer(type->id()); }
bool is_double(const Type& type) { return type->id() == arrow::Type::DOUBLE; }
bool is_floating(const Type& type) { return is_double(type) || type->id() == arrow::Type::FLOAT; }
bool is_wide(const Type& type) { return wide_division(*type).has_value(); }
bool is_big(const Type& type) { return is_wide(type) || wide_decimal_size(*type); }

bool is_decimal(const Type& type) {
  return type->id() == arrow::Type::DECIMAL128 || type->id() == arrow::Type::DECIMAL256;
}

bool is_number(const Type& type) {
  return is_integer(type) || is_floating(type) || is_decimal(type) || is_big(type);
}

std::string type_name(const Type& type) {
  if (is_number(type)) return numbers::own_type_name(type);
  if (nested::is_nested(type)) return nested::own_type_name(type);
  if (temporal::is_temporal(type)) return temporal::own_type_name(type);
  switch (type->id()) {
    case arrow::Type::NA:
      return "NULL";
    case arrow::Type::BOOL:
      return "BOOLEAN";
    case arrow::Type::BINARY:
      return "BYTEA";
    case arrow::Type::STRING:
      return "TEXT";
    default:
      return type->ToString();
  }
}

Type common_type(const Type& left, const Type& right) {
  if (is_untyped_null(left)) return right;
  if (is_untyped_null(right) || left->Equals(*right)) return left;
  if (nested::is_nested(left) || nested::is_nested(right))
    return nested::own_common_type(left, right);
  if (temporal::is_temporal(left) || temporal::is_temporal(right)) {
    return temporal::own_common_type(left, right);
  }
  if (is_number(left) && is_number(right)) return numbers::own_common_type(left, right);
  const auto holds_bytes = [](const Type& type) {
    return is_text(type) || is_binary(type) || type->id() == arrow::Type::FIXED_SIZE_BINARY;
  };
  return holds_bytes(left) && holds_bytes(right) ? arrow::binary() : nullptr;
}

Type common_type_or_text(const Type& left, const Type& right) {
  if (is_text(left) && is_number(right)) return left;
  if (is_number(left) && is_text(right)) return right;
  return common_type_with_sign(left, right);
}

Type common_type_or_number(const Type& left, const Type& right) {
  if (is_text(left) && is_number(right)) return right;
  if (is_number(left) && is_text(right)) return left;
  return common_type_with_sign(left, right);
}

}  // namespace penstock::sql
