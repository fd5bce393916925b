#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include <arrow/compute/exec.h>
#include <arrow/datum.h>
#include <re2/re2.h>

#include "base/text.h"
#include "sql/functions/text/special_casing.h"
#include "sql/functions/text/text.h"
#include "sql/scalar.h"

namespace penstock::sql {
namespace {

// Arrow maps each character to one other, whatever surrounds it, while DataFusion follows Unicode
// in full. So the exceptions are settled here first, and Arrow does the rest.

std::string_view character_at(std::string_view text, std::size_t offset) {
  std::size_t end = offset + 1;
  while (end < text.size() && is_utf8_continuation(text[end])) ++end;
  return text.substr(offset, end - offset);
}

void settle_upper_exceptions(std::string& out, std::string_view text) {
  for (std::size_t offset = 0; offset < text.size();) {
    const std::string_view character = character_at(text, offset);
    const auto* special =
        std::ranges::lower_bound(kUpperCaseExpansions, character, {}, &CaseExpansion::from);
    const bool expands = special != kUpperCaseExpansions.end() && special->from == character;
    out += expands ? special->to : character;
    offset += character.size();
  }
}

// Unicode's Cased and Case_Ignorable properties decide whether a sigma ends a word.
void settle_lower_exceptions(std::string& out, std::string_view text) {
  static const RE2 cased(R"([\p{Lu}\p{Ll}\p{Lt}ªºⅠ-ⅿⒶ-ⓩ🄰-🅉🅐-🅩🅰-🆉])");
  static const RE2 ignorable(
      R"([\p{Mn}\p{Me}\p{Cf}\p{Lm}\p{Sk}'.:‘’․‧︓﹒﹕＇．：\x{b7}\x{387}\x{55f}\x{5f4}])");
  constexpr std::string_view kFinalSigma = "ς";
  std::size_t final_sigma = std::string::npos;  // In `out`, until a letter shows that it is not.
  bool after_letter = false;
  const bool has_sigma = text.contains("Σ");
  for (std::size_t offset = 0; offset < text.size();) {
    std::string_view character = character_at(text, offset);
    offset += character.size();
    if (has_sigma && !RE2::FullMatch(character, ignorable)) {
      const bool letter = RE2::FullMatch(character, cased);
      if (letter && final_sigma != std::string::npos)
        out.replace(final_sigma, kFinalSigma.size(), "σ");
      final_sigma = after_letter && character == "Σ" ? out.size() : std::string::npos;
      if (final_sigma != std::string::npos) character = kFinalSigma;
      after_letter = letter;
    }
    out += character == "İ" ? "i\u0307" : character;
  }
}

struct Conversion {
  unsigned char first_letter;  // Of the ASCII letters that change.
  void (*settle_exceptions)(std::string&, std::string_view);
  const char* arrow_function;
};

// False if some byte is not ASCII. Eight bytes at a time, with no branch on the data.
bool convert_ascii(std::string& text, unsigned char first_letter) {
  constexpr std::uint64_t kEachByte = 0x0101'0101'0101'0101;
  constexpr std::uint64_t kHighBits = kEachByte * 0x80;
  constexpr unsigned kLetters = 26;
  const std::size_t size = text.size();
  text.append(sizeof(std::uint64_t), '\0');
  char* bytes = text.data();
  std::uint64_t seen = 0;
  for (std::size_t offset = 0; offset < size; offset += sizeof seen) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes + offset, sizeof word);
    seen |= word;
    const std::uint64_t from_first = word + (kEachByte * (0x80U - first_letter));
    const std::uint64_t past_last = word + (kEachByte * (0x80U - first_letter - kLetters));
    word ^= (from_first & ~past_last & kHighBits) >> 2U;
    std::memcpy(bytes + offset, &word, sizeof word);
  }
  text.resize(size);
  return (seen & kHighBits) == 0;
}

Result<Vector> convert(const Conversion& conversion, const Invocation& call) {
  const Reader<std::string_view> texts(call.arguments[0]);
  Writer<std::string_view> result(call.type, call.size());
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (texts.is_null(row)) {
      result.append_null();
    } else {
      result.append(texts[row]);
    }
  }
  if (convert_ascii(result.text(), conversion.first_letter)) return result.finish();
  const Vector settled = TRY(row_kernel(conversion.settle_exceptions)(call));
  const arrow::Datum converted =
      TRY(arrow::compute::CallFunction(conversion.arrow_function, {settled.array()}));
  return Vector(converted.make_array());
}

BindFunction letter_case(Conversion conversion) {
  return [conversion](Call& call) -> std::optional<Binding> {
    if (!call.expect({arrow::utf8()})) return std::nullopt;
    return Binding{arrow::utf8(), std::bind_front(convert, conversion)};
  };
}

}  // namespace

void add_letter_case(FunctionRegistry& registry) {
  registry.add({.name = "lower",
                .aliases = {"lowercase"},
                .signature = "lower(text)",
                .description = "The text in lower case.",
                .example = {"lower('0xAbC')", R"("0xabc")"},
                .bind = letter_case({'A', settle_lower_exceptions, "utf8_lower"})});
  registry.add({.name = "upper",
                .aliases = {"uppercase"},
                .signature = "upper(text)",
                .description = "The text in upper case.",
                .example = {"upper('weth')", R"("WETH")"},
                .bind = letter_case({'a', settle_upper_exceptions, "utf8_upper"})});
}

}  // namespace penstock::sql
