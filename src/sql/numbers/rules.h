#pragma once

// What numbers add to the rules for types, casts and arithmetic.

#include <optional>
#include <string>

#include "base/error.h"
#include "base/wide/wide_decimal.h"
#include "sql/exec/cast.h"
#include "sql/function.h"
#include "sql/parse/ast.h"

namespace penstock::sql::numbers {

constexpr int kDecimal128Digits = 38;
constexpr int kDecimal256Digits = 76;
constexpr int kWideIntegerDigits = 78;

// The decimal that a number of this type counts as beside a decimal.
DecimalSize size_of(const Type& type);
// The narrowest kind of decimal that has so many digits.
Type decimal_type(DecimalSize size);
// The most digits that a decimal computed from these two may have.
int most_digits(const Type& left, const Type& right);
// A decimal of the kind that has `most` digits, cut to that many.
Type capped_decimal_type(DecimalSize size, int most);

// A 256-bit integer that stems from to_u256 or its kin.
bool is_older_wide(const Type& type);

// Null if the name is not that of a number type.
Result<Type> cast_target(const ast::TypeName& written);
std::string own_type_name(const Type& type);
// Of two numbers. Null if one would lose digits that it promises to keep.
Type own_common_type(const Type& left, const Type& right);
// At least one type is a number. Gives nothing where the conversion has no meaning.
std::optional<Binding> bind_own_cast(const Type& from, const Type& to, OnBadValue policy);

// `symbol` is one of + - * / %, and the call has two arguments. Reports its own mistakes.
std::optional<Binding> bind_arithmetic(Call& call, char symbol);
// Of the call's one argument.
std::optional<Binding> bind_negation(Call& call);
std::optional<Binding> bind_absolute(Call& call);

// Turbo's functions on 256-bit integers stop at a NULL.
Kernel refusing_nulls(Kernel kernel);

}  // namespace penstock::sql::numbers
