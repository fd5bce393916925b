#include "transforms/handler/rounding.h"

#include <charconv>
#include <ranges>
#include <string>

#include <arrow/array.h>
#include <fmt/format.h>

#include "base/text/json.h"
#include "sql/types.h"

namespace penstock::transforms {
namespace {

std::optional<double> nearest_double(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::string significant_digits(std::string_view text) {
  std::string digits(text.substr(0, text.find_first_of("eE")));
  std::erase_if(digits, [](char each) { return each < '0' || each > '9'; });
  digits.erase(digits.find_last_not_of('0') + 1);
  return digits.erase(0, digits.find_first_not_of('0'));
}

// A double is printed with just enough digits to tell it from others, or to a set precision.
// Any other small change, such as a fee taken from a large amount, is the service's own.
bool is_rounded_from(std::string_view answered, const arrow::Array& column, std::int64_t row) {
  const auto number = nearest_double(answered);
  if (!number) return false;
  const std::string sent = unquoted_text(column, row);
  if (answered == sent || number != nearest_double(sent)) return false;
  const std::string digits = significant_digits(answered);
  if (digits == significant_digits(sent)) return false;
  return digits == significant_digits(fmt::format("{}", *number)) ||
         digits == significant_digits(fmt::format("{:.{}e}", *number, digits.size() - 1));
}

}  // namespace

std::optional<std::string_view> find_rounded(const Cell& answered, const arrow::Array& sent,
                                             std::int64_t row) {
  if (sent.IsNull(row) || sql::is_floating(sent.type())) return std::nullopt;
  if (sent.type_id() == arrow::Type::STRUCT) {
    for (const Cell& member : answered.members) {
      const auto field =
          static_cast<const arrow::StructArray&>(sent).GetFieldByName(std::string(member.name));
      if (const auto found = field ? find_rounded(member, *field, row) : std::nullopt) return found;
    }
  } else if (sent.type_id() == arrow::Type::LIST) {
    const auto elements = static_cast<const arrow::ListArray&>(sent).value_slice(row);
    for (const auto& [index, element] :
         answered.members | std::views::take(elements->length()) | std::views::enumerate) {
      if (const auto found = find_rounded(element, *elements, index)) return found;
    }
  } else if (is_rounded_from(answered.text, sent, row)) {
    return answered.text;
  }
  return std::nullopt;
}

}  // namespace penstock::transforms
