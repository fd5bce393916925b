#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>
#include <utf8proc.h>

#include "sql/exec/scalar.h"
#include "sql/functions/text/characters.h"
#include "sql/functions/text/parameters.h"
#include "sql/functions/text/text.h"

namespace penstock::sql::text {
namespace {

bool is_cased(std::int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  const bool roman_numeral = code >= 0x2160 && code <= 0x217f;
  const bool ordinal_indicator = code == 0xaa || code == 0xba;
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL ||
         category == UTF8PROC_CATEGORY_LT || roman_numeral || ordinal_indicator ||
         is_enclosed_letter(code);
}

bool is_case_ignorable(std::string_view character) {
  constexpr std::string_view kWithinWords = "'.:‘’․‧︓﹒﹕＇．：\u00b7\u0387\u055f\u05f4";
  const utf8proc_category_t category = utf8proc_category(code_point(character));
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK || kWithinWords.contains(character);
}

bool is_alphanumeric(std::int32_t code) {
  const std::string_view category = utf8proc_category_string(code);
  return category.starts_with('L') || category.starts_with('N') || category == "Mc" ||
         is_enclosed_letter(code);
}

// utf8proc maps one character to one. Those that become several, such as ß, are the ones that
// fold to several and are not capitals already.
void append_upper(std::string& out, std::int32_t code) {
  std::array<std::int32_t, 4> folded{};
  int boundary = 0;
  const auto count = utf8proc_decompose_char(code, folded.data(), std::ssize(folded),
                                             UTF8PROC_CASEFOLD, &boundary);
  if (count < 2 || utf8proc_category(code) == UTF8PROC_CATEGORY_LU) {
    out += character_of(utf8proc_toupper(code));
    return;
  }
  for (const std::int32_t part : std::span(folded).first(count)) {
    out += character_of(utf8proc_toupper(part));
  }
}

void append_lower(std::string& out, std::int32_t code) {
  constexpr std::int32_t kDottedCapitalI = 0x130;
  out += code == kDottedCapitalI ? "i\u0307" : character_of(utf8proc_tolower(code));
}

void to_upper(std::string& out, std::string_view text) {
  while (!text.empty()) append_upper(out, code_point(take_character(text)));
}

bool letter_follows(std::string_view text) {
  while (!text.empty()) {
    const std::string_view character = take_character(text);
    if (!is_case_ignorable(character)) return is_cased(code_point(character));
  }
  return false;
}

// A sigma that ends a word has a form of its own.
void to_lower(std::string& out, std::string_view text) {
  const bool has_sigma = text.contains("Σ");
  bool after_letter = false;
  while (!text.empty()) {
    const std::string_view character = take_character(text);
    const std::int32_t code = code_point(character);
    if (after_letter && character == "Σ" && !letter_follows(text)) {
      out += "ς";
    } else {
      append_lower(out, code);
    }
    if (has_sigma && !is_case_ignorable(character)) after_letter = is_cased(code);
  }
}

void capitalise_words(std::string& out, std::string_view text) {
  bool within_word = false;
  while (!text.empty()) {
    const std::int32_t code = code_point(take_character(text));
    (within_word ? append_lower : append_upper)(out, code);
    within_word = is_alphanumeric(code);
  }
}

struct Conversion {
  unsigned char first_letter;  // Of the ASCII letters that change.
  void (*convert_unicode)(std::string&, std::string_view);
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

Result<Vector> convert_case(const Conversion& conversion, const Invocation& call) {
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
  return row_kernel(conversion.convert_unicode)(call);
}

BindFunction letter_case(Conversion conversion) {
  return binder({{Parameter::kText}}, arrow::utf8(), std::bind_front(convert_case, conversion));
}

}  // namespace

void add_letter_case(FunctionRegistry& registry) {
  registry.add({.name = "lower",
                .aliases = {"lowercase"},
                .signature = "lower(text)",
                .description = "The text in lower case.",
                .example = {"lower('0xAbC')", R"("0xabc")"},
                .bind = letter_case({'A', to_lower})});
  registry.add({.name = "upper",
                .aliases = {"uppercase"},
                .signature = "upper(text)",
                .description = "The text in upper case.",
                .example = {"upper('weth')", R"("WETH")"},
                .bind = letter_case({'a', to_upper})});
  registry.add({.name = "initcap",
                .signature = "initcap(text)",
                .description = "Each run of letters and digits with its first character in upper "
                               "case and the rest in lower.",
                .example = {"initcap('wrapped ETHER')", R"("Wrapped Ether")"},
                .bind = scalar(capitalise_words)});
}

}  // namespace penstock::sql::text
