#include "sql/numbers/beside_text.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/bind/expr_builder.h"
#include "sql/exec/text_forms.h"
#include "sql/nested/lists.h"
#include "sql/numbers/columns.h"
#include "sql/parse/literals.h"

namespace penstock::sql::numbers {
namespace {

Error not_a_number(std::string_view text, std::string hint) {
  return {fmt::format("cannot compare the text '{:.100}' with a number", text), std::move(hint)};
}

// A floating number counts as the digits that CAST writes for it, so 0.1 equals '0.1'.
Result<Vector> keys_of(const Invocation& call, std::string_view written) {
  const NumberReader in(call.arguments[0]);
  const bool from_text = is_text(call.arguments[0].type());
  Writer<std::string_view> keys(call.type, call.size());
  std::string digits;
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (in.is_null(row)) {
      keys.append_null();
      continue;
    }
    digits.clear();
    in.append_text(digits, row);
    if (const auto number = WrittenDecimal::parse(trim(digits))) {
      number->append_key(keys.text());
      keys.end_text();
    } else if (from_text) {
      return call.fail_at(
          row, not_a_number(digits, fmt::format("TRY_CAST({} AS DECIMAL(100, 18)) gives NULL for "
                                                "text that is no number; to compare texts, cast "
                                                "the number to TEXT",
                                                written)));
    } else if (std::isnan(in.real(row))) {
      keys.append("\xff\xff");  // Above infinity, as among doubles.
    } else {
      keys.append(in.real(row) > 0 ? "\xff" : "");
    }
  }
  return keys.finish();
}

// The number that a constant text spells, if a type holds it; any other value as it is. Null after
// a mistake.
ExprPtr unquoted(ExprBuilder& builder, const ExprPtr& value, bool beside_floating) {
  if (!value->is_constant() || !is_text(value->type) || value->value.is_null(0)) return value;
  const std::string_view text = trim(Reader<std::string_view>(value->value)[0]);
  if (ExprPtr number = bind_exact_number(text, value->span, builder)) return number;
  if (WrittenDecimal::parse(text)) return value;
  // 'NaN' and 'inf' are how such constants are written.
  if (const auto real = beside_floating ? double_from_text(text) : std::nullopt) {
    return builder.constant(make_constant(arrow::float64(), *real), value->span);
  }
  const Error error =
      not_a_number(text,
                   "write it in decimal digits, or CAST the other side to TEXT; TRY_CAST(... AS "
                   "DECIMAL(100, 18)) gives NULL for text that is no number");
  return builder.error(value->span, error.message, error.hint);
}

// A literal of type DOUBLE with the digits that were written; any other value as it is.
ExprPtr as_written(ExprBuilder& builder, const ExprPtr& value) {
  if (!value->exact) return value;
  if (nested::is_list(value->type)) return value->exact;
  std::string digits;
  NumberReader(value->exact->value).append_text(digits, 0);
  return bind_exact_number(digits, value->span, builder);
}

bool is_inexact(const ExprPtr& value) {
  return is_floating(nested::innermost_type(value->type)) && !value->exact;
}

}  // namespace

bool mixes_text_and_numbers(std::span<const Type> types) {
  bool any_text = false;
  bool any_number = false;
  for (const Type& whole : types) {
    const Type type = nested::innermost_type(whole);
    if (!is_text(type) && !is_number(type) && !is_untyped_null(type)) return false;
    any_text = any_text || is_text(type);
    any_number = any_number || is_number(type);
  }
  return any_text && any_number;
}

Binding bind_number_key(const Type& type, std::string_view written) {
  if (!nested::is_list(type)) {
    return {arrow::binary(), [written = std::string(written)](const Invocation& call) {
              return keys_of(call, written);
            }};
  }
  const Binding each = bind_number_key(nested::element_type(type), "the element");
  return {arrow::list(each.type), [each](const Invocation& call) {
            return nested::map_elements(call, call.arguments[0], each);
          }};
}

ExprPtr number_key_of(ExprBuilder& builder, Span comparison, const ExprPtr& value) {
  if (is_untyped_null(nested::innermost_type(value->type))) return value;
  const ExprPtr exact = value->exact ? value->exact : value;
  return builder.apply(kNumberKey, bind_number_key(exact->type, value->text),
                       value->is_constant() ? value->span : comparison, exact);
}

bool compare_as_numbers(ExprBuilder& builder, Span comparison, std::span<ExprPtr> values) {
  if (std::ranges::contains(values, nullptr)) return false;
  const std::vector<Type> types(std::from_range, values | std::views::transform(&Expr::type));
  if (!mixes_text_and_numbers(types)) return true;

  const bool any_inexact = std::ranges::any_of(values, is_inexact);
  for (ExprPtr& value : values) value = unquoted(builder, as_written(builder, value), any_inexact);
  if (std::ranges::contains(values, nullptr)) return false;
  // These need no keys, and bounds such as `block_number > '100'` stay readable.
  const auto is_exact = [](const Type& type) {
    return is_untyped_null(type) || (is_number(type) && !is_floating(type));
  };
  if (std::ranges::all_of(values, is_exact, &Expr::type)) return true;

  for (ExprPtr& value : values) value = number_key_of(builder, comparison, value);
  return !std::ranges::contains(values, nullptr);
}

void compare_literals_as_written(ExprBuilder& builder, std::span<ExprPtr> values) {
  const auto is_exact = [](const Type& type) {
    const Type inner = nested::innermost_type(type);
    return is_number(inner) && !is_floating(inner);
  };
  if (std::ranges::none_of(values, is_exact, &Expr::type) ||
      std::ranges::any_of(values, is_inexact)) {
    return;
  }
  for (ExprPtr& value : values) value = as_written(builder, value);
}

ExprPtr exact_if_long(ExprBuilder& builder, const ExprPtr& value) {
  if (!value || !value->exact || !is_floating(value->type)) return value;
  std::string_view digits = value->text;
  digits = digits.substr(0, digits.find_first_of("eE"));
  digits.remove_prefix(std::min(digits.find_first_of("123456789"), digits.size()));
  if (digits.contains('.')) digits = digits.substr(0, digits.find_last_not_of('0') + 1);
  const auto count = std::ranges::count_if(digits, [](char c) { return c >= '0' && c <= '9'; });
  return count > std::numeric_limits<double>::digits10 ? as_written(builder, value) : value;
}

ExprPtr list_of_literals(ExprBuilder& builder, Span span, std::span<const ExprPtr> elements) {
  const auto is_literal = [](const ExprPtr& each) {
    return each->is_constant() && !is_inexact(each) &&
           (each->exact ? is_floating(each->type)
                        : is_integer(each->type) || is_untyped_null(each->type));
  };
  if (!std::ranges::all_of(elements, is_literal) ||
      std::ranges::none_of(elements, is_floating, &Expr::type)) {
    return nullptr;
  }
  std::vector<ExprPtr> written;
  std::vector<ExprPtr> rounded;
  Type type = arrow::null();
  for (const ExprPtr& element : elements) {
    written.push_back(as_written(builder, element));
    rounded.push_back(builder.convert(element, arrow::float64()));
    type = written.back() ? common_type(type, written.back()->type) : nullptr;
    if (!type) return nullptr;
  }
  const ExprPtr list = builder.apply_operator("ARRAY", span, std::move(rounded));
  ExprPtr exact = builder.apply_operator("ARRAY", span, std::move(written));
  if (!list || !exact || !exact->is_constant()) return nullptr;
  return builder.constant(list->value, span, std::move(exact));
}

}  // namespace penstock::sql::numbers
