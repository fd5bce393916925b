#include "sql/literals.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include <arrow/type.h>

#include "base/wide_decimal.h"
#include "sql/numbers/columns.h"
#include "sql/numbers/exact.h"
#include "sql/text_forms.h"

namespace penstock::sql {
namespace {

// The literal as a 256-bit integer or else as a wide decimal, unless it has too many digits.
ExprPtr exact_form(std::string_view text, Span span, ExprBuilder& builder) {
  const auto written = numbers::WrittenDecimal::parse(text);
  if (!written) return nullptr;
  const std::int64_t places = written->places();
  const std::int64_t digits = std::max<std::int64_t>(written->whole_digits(), 1) + places;
  if (digits > kMaxWideDecimalDigits) return nullptr;
  const DecimalSize size{static_cast<int>(digits), static_cast<int>(places)};
  const mpz_class value = *written->at_scale(size.scale);
  const auto constant_of = [&](const Type& type) -> ExprPtr {
    numbers::NumberWriter writer(type, 1);
    return writer.append_exact(value) ? builder.constant(writer.finish(), span) : nullptr;
  };
  const ExprPtr whole =
      places == 0 ? constant_of(value < 0 ? int256_type() : uint256_type()) : nullptr;
  return whole ? whole : constant_of(wide_decimal_type(size));
}

}  // namespace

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
