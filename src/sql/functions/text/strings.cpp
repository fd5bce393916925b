#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/exec/scalar.h"
#include "sql/functions/text/characters.h"
#include "sql/functions/text/parameters.h"
#include "sql/functions/text/rows.h"
#include "sql/functions/text/text.h"

namespace penstock::sql::text {
namespace {

using enum Parameter;

std::string_view text_from(std::string_view text, std::int64_t start) {
  return start > 1 ? text.substr(offset_after(text, start - 1)) : text;
}

Result<std::string_view> text_range(std::string_view text, std::int64_t start, std::int64_t count) {
  if (count < 0) return fail(fmt::format("the length of a substring cannot be {}", count));
  // Places before the first character use up the length too.
  if (start < 1) count = std::max<std::int64_t>(count + start, 1) - 1;
  text = text_from(text, start);
  return text.substr(0, offset_after(text, count));
}

std::optional<Binding> bind_substr(Call& call) {
  if (!call.expect_count(2, 3)) return std::nullopt;
  return call.size() == 2 ? bind_scalar(call, text_from) : bind_scalar(call, text_range);
}

std::string_view left(std::string_view text, std::int64_t count) {
  return text.substr(
      0, count < 0 ? offset_of_last(text, magnitude(count)) : offset_after(text, count));
}

std::string_view right(std::string_view text, std::int64_t count) {
  return text.substr(count < 0 ? offset_after(text, magnitude(count))
                               : offset_of_last(text, count));
}

enum class Ends : std::uint8_t { kStart, kEnd, kBoth };

BindFunction trimmer(Ends ends) {
  return binder(
      {{kText, kText}, 1}, arrow::utf8(), each_row([ends](const Row& row, Output& out) {
        const std::string_view unwanted = row.text_or(1, " ");
        std::string_view text = row.text(0);
        while (ends != Ends::kEnd && !text.empty() && unwanted.contains(left(text, 1))) {
          text = right(text, -1);
        }
        while (ends != Ends::kStart && !text.empty() && unwanted.contains(right(text, 1))) {
          text = left(text, -1);
        }
        out.append(text);
        return Result<>();
      }));
}

std::int32_t length(std::string_view text) {
  return static_cast<std::int32_t>(count_characters(text));
}

std::int32_t octet_length(std::string_view bytes) {
  return static_cast<std::int32_t>(bytes.size());
}

Result<> bit_length(const Row& row, Output& out) {
  const std::int64_t bits = std::ssize(row.text(0)) * 8;
  if (bits > std::numeric_limits<std::int32_t>::max()) {
    return fail(fmt::format("{} bits overflows INT", bits), "use octet_length");
  }
  out.set(bits);
  return {};
}

std::int32_t first_code(std::string_view text) { return text.empty() ? 0 : code_point(text); }

Result<> character_with_code(const Row& row, Output& out) {
  const std::int64_t code = row.integer(0);
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < 1 || code > 0x10ffff || surrogate) {
    return fail(fmt::format("chr has no character for {}", code),
                "give a Unicode code point from 1 to 1114111 that is not a surrogate");
  }
  out.append(character_of(static_cast<std::int32_t>(code)));
  return {};
}

}  // namespace

void add_strings(FunctionRegistry& registry) {
  registry.add({.name = "length",
                .aliases = {"char_length", "character_length", "charlength"},
                .signature = "length(text)",
                .description = "The number of characters.",
                .example = {"length('café')", "4"},
                .bind = binder({{kAnyAsText}}, arrow::int32(), row_kernel(length))});
  registry.add({.name = "octet_length",
                .signature = "octet_length(text or bytes)",
                .description = "The number of bytes.",
                .example = {"octet_length('café')", "5"},
                .bind = binder({{kBytes}}, arrow::int32(), row_kernel(octet_length))});
  registry.add({.name = "bit_length",
                .signature = "bit_length(text or bytes)",
                .description = "The number of bits.",
                .example = {"bit_length('café')", "40"},
                .bind = binder({{kBytes}}, arrow::int32(), each_row(bit_length))});
  registry.add({.name = "ascii",
                .signature = "ascii(text)",
                .description = "The Unicode code point of the first character; 0 for empty text.",
                .example = {"ascii('A')", "65"},
                .bind = scalar(first_code)});
  registry.add({.name = "chr",
                .signature = "chr(code)",
                .description = "The character with a Unicode code point.",
                .example = {"chr(65)", R"("A")"},
                .bind = binder({{kInteger}}, arrow::utf8(), each_row(character_with_code))});
  registry.add(
      {.name = "substr",
       .aliases = {"substring"},
       .signature = "substr(text, start[, length])",
       .description = "The characters from start, counting from 1, up to the end or length.",
       .example = {"substr('0xabcdef', 3, 4)", R"("abcd")"},
       .bind = bind_substr});
  registry.add({.name = "left",
                .signature = "left(text, count)",
                .description = "The first characters; for a negative count, all but the last ones.",
                .example = {"left('0xa9059cbb00', 10)", R"("0xa9059cbb")"},
                .bind = binder({{kAnyAsText, kInteger}}, arrow::utf8(), row_kernel(left))});
  registry.add({.name = "right",
                .signature = "right(text, count)",
                .description = "The last characters; for a negative count, all but the first ones.",
                .example = {"right('0xabcd', -2)", R"("abcd")"},
                .bind = binder({{kAnyAsText, kInteger}}, arrow::utf8(), row_kernel(right))});
  registry.add({.name = "btrim",
                .aliases = {"trim"},
                .signature = "btrim(text[, characters])",
                .description = "Removes spaces, or any of the characters, from both ends. Also "
                               "written TRIM([BOTH | LEADING | TRAILING] characters FROM text).",
                .example = {"btrim('[1,2]', '[]')", R"("1,2")"},
                .bind = trimmer(Ends::kBoth)});
  registry.add({.name = "ltrim",
                .signature = "ltrim(text[, characters])",
                .description = "Removes spaces, or any of the characters, from the start.",
                .example = {"ltrim('00a0', '0')", R"("a0")"},
                .bind = trimmer(Ends::kStart)});
  registry.add({.name = "rtrim",
                .signature = "rtrim(text[, characters])",
                .description = "Removes spaces, or any of the characters, from the end.",
                .example = {"rtrim('1.500', '0')", R"("1.5")"},
                .bind = trimmer(Ends::kEnd)});
}

}  // namespace penstock::sql::text
