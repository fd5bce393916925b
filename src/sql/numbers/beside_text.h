#pragma once

// Text beside a number compares as a number. No one type holds every number that text can spell,
// so both sides become keys: bytes that are in the order of the numbers.

#include <span>
#include <string_view>

#include "sql/function.h"

namespace penstock::sql::numbers {

// The name of a call that makes keys.
inline constexpr std::string_view kNumberKey = "NUMBER KEY";

// Whether these are texts and numbers, or lists of them, with some of each.
bool mixes_text_and_numbers(std::span<const Type> types);

// Keys for values of `type`: text, numbers or lists of either. `written` is their expression.
Binding bind_number_key(const Type& type, std::string_view written);

// `comparison` is where it meets the other side. Null after a mistake.
ExprPtr number_key_of(ExprBuilder& builder, Span comparison, const ExprPtr& value);

// If the values mix text and numbers, replaces them with ones that compare as their numbers do.
// False after a mistake.
bool compare_as_numbers(ExprBuilder& builder, Span comparison, std::span<ExprPtr> values);

// Beside an exact number, a literal such as 100.1 must not be rounded to a DOUBLE on its way.
void compare_literals_as_written(ExprBuilder& builder, std::span<ExprPtr> values);

// A literal with more digits than a DOUBLE keeps, as an exact number; any other value as it is.
ExprPtr exact_if_long(ExprBuilder& builder, const ExprPtr& value);

// For literals such as [100.1, 5], the list of DOUBLE that remembers their digits, as one literal
// does. Null for any other elements.
ExprPtr list_of_literals(ExprBuilder& builder, Span span, std::span<const ExprPtr> elements);

}  // namespace penstock::sql::numbers
