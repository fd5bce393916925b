#include "sql/parse/literals.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include <arrow/type.h>

#include "base/wide/wide_decimal.h"
#include "sql/exec/text_forms.h"
#include "sql/numbers/columns.h"
#include "sql/numbers/exact.h"
#include "sql/numbers/rules.h"

namespace penstock::sql {
namespace {

struct Digits {
  mpz_class value;
  DecimalSize size;
};

// Empty if the text is no number, or has more digits than any type.
std::optional<Digits> digits_of(std::string_view text) {
  const auto written = numbers::WrittenDecimal::parse(text);
  if (!written) return std::nullopt;
  const std::int64_t places = written->places();
  const std::int64_t digits = std::max<std::int64_t>(written->whole_digits(), 1) + places;
  if (digits > kMaxWideDecimalDigits) return std::nullopt;
  const DecimalSize size{static_cast<int>(digits), static_cast<int>(places)};
  return Digits{*written->at_scale(size.scale), size};
}

// Of the type `whole` if that holds the number, and otherwise of the type `decimal`.
ExprPtr constant_of(const Digits& number, const Type& whole, const Type& decimal, Span span,
                    ExprBuilder& builder) {
  const auto of_type = [&](const Type& type) -> ExprPtr {
    numbers::NumberWriter writer(type, 1);
    return writer.append_exact(number.value) ? builder.constant(writer.finish(), span) : nullptr;
  };
  const ExprPtr integer = number.size.scale == 0 ? of_type(whole) : nullptr;
  return integer ? integer : of_type(decimal);
}

// The literal as a 256-bit integer or else as a wide decimal, unless it has too many digits.
ExprPtr exact_form(std::string_view text, Span span, ExprBuilder& builder) {
  const auto number = digits_of(text);
  if (!number) return nullptr;
  return constant_of(*number, number->value < 0 ? int256_type() : uint256_type(),
                     wide_decimal_type(number->size), span, builder);
}

}  // namespace

ExprPtr bind_exact_number(std::string_view text, Span span, ExprBuilder& builder) {
  const auto number = digits_of(text);
  if (!number) return nullptr;
  return constant_of(*number, arrow::int64(), numbers::decimal_type(number->size), span, builder);
}

ExprPtr bind_number(std::string_view text, Span span, ExprBuilder& builder) {
  if (const auto integer = integer_from_text(text)) {
    return builder.constant(make_constant(arrow::int64(), *integer), span);
  }
  std::uint64_t large = 0;
  const auto [end, status] = std::from_chars(text.begin(), text.end(), large);
  if (status == std::errc{} && end == text.end()) {
    return builder.constant(make_constant(arrow::uint64(), large), span);
  }
  return builder.constant(make_constant(arrow::float64(), *double_from_text(text)), span,
                          exact_form(text, span, builder));
}

}  // namespace penstock::sql
