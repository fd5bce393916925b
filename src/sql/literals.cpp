#include "sql/literals.h"

#include <algorithm>
#include <string>

#include "sql/text_forms.h"

namespace penstock::sql {
namespace {

// The value of a literal such as "-12", "1e18" or "2.50e3", if it is whole and fits in 256 bits.
std::optional<WideInteger> whole_value(std::string_view text) {
  constexpr std::int64_t kLargestExponent = 1000;
  const bool minus = text.starts_with('-');
  if (minus) text.remove_prefix(1);
  const std::size_t mark = text.find_first_of("eE");
  std::optional<std::int64_t> exponent =
      mark == std::string_view::npos ? 0 : integer_from_text(text.substr(mark + 1));
  if (!exponent || *exponent > kLargestExponent || *exponent < -kLargestExponent) {
    return std::nullopt;
  }
  std::string digits(text.substr(0, mark));
  if (const std::size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    *exponent -= static_cast<std::int64_t>(digits.size() - point);
  }
  for (; *exponent < 0 && digits.ends_with('0'); ++*exponent) digits.pop_back();
  if (*exponent < 0) return std::nullopt;
  const auto magnitude = Uint256::from_decimal("0" + digits.append(*exponent, '0'));
  if (!magnitude) return std::nullopt;
  if (!minus || magnitude->is_zero()) return WideInteger{false, *magnitude};
  if (!magnitude->negated().sign_bit()) return std::nullopt;
  return WideInteger{true, magnitude->negated()};
}

}  // namespace

ExprPtr bind_number(std::string_view text, Span span, ExprBuilder& builder) {
  if (const auto integer = integer_from_text(text)) {
    return builder.constant(make_constant(arrow::int64(), *integer), span);
  }
  ExprPtr exact;
  if (const auto whole = whole_value(text)) {
    exact = builder.constant(
        make_constant(whole->negative ? int256_type() : uint256_type(), *whole), span);
    // DataFusion keeps these exact too, as unsigned 64-bit numbers.
    const bool only_digits = text.find_first_of("-.eE") == std::string_view::npos;
    if (only_digits && whole->bits <= Uint256{{UINT64_MAX}}) return exact;
  }
  return builder.constant(make_constant(arrow::float64(), *double_from_text(text)), span, exact);
}

}  // namespace penstock::sql
