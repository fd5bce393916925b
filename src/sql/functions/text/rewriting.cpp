#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

#include <arrow/type_fwd.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/functions/text/characters.h"
#include "sql/functions/text/parameters.h"
#include "sql/functions/text/rows.h"
#include "sql/functions/text/text.h"

namespace penstock::sql::text {
namespace {

using enum Parameter;

enum class Side : std::uint8_t { kLeft, kRight };

// As in DataFusion, the text is measured in graphemes and the filling in characters.
void pad(Output& out, std::string_view text, std::uint64_t length, std::string_view filling,
         Side side) {
  std::uint64_t missing = length;
  if (is_ascii(text) && !text.contains('\r')) {
    text = text.substr(0, length);
    missing -= text.size();
  } else {
    std::string_view rest = text;
    for (; missing > 0 && !rest.empty(); --missing) take_grapheme(rest);
    text.remove_suffix(rest.size());
  }
  if (side == Side::kRight) out.append(text);
  if (const std::size_t width = count_characters(filling); width > 0) {
    out.append_repeated(filling, missing / width);
    out.append(filling.substr(0, offset_after(filling, missing % width)));
  }
  if (side == Side::kLeft) out.append(text);
}

BindFunction padder(Side side) {
  return binder({{kAnyAsText, kInteger, kAnyAsText}, 1}, arrow::utf8(),
                each_row([side](const Row& row, Output& out) {
                  pad(out, row.text(0), std::max<std::int64_t>(row.integer(1), 0),
                      row.text_or(2, " "), side);
                  return Result<>();
                }));
}

Result<> repeat(const Row& row, Output& out) {
  out.append_repeated(row.text(0), std::max<std::int64_t>(row.integer(1), 0));
  return {};
}

Result<> replace(const Row& row, Output& out) {
  std::string_view text = row.text(0);
  const std::string_view from = row.text(1);
  const std::string_view to = row.text(2);
  for (std::size_t found = text.find(from); found != std::string_view::npos;
       found = text.find(from)) {
    out.append(text.substr(0, found));
    out.append(to);
    text.remove_prefix(found + from.size());
    if (text.empty()) break;
    if (from.empty()) out.append(take_character(text));
  }
  out.append(text);
  return {};
}

Result<> reverse(const Row& row, Output& out) {
  for (std::string_view text = row.text(0); !text.empty();) {
    const std::size_t last = offset_of_last(text, 1);
    out.append(text.substr(last));
    text = text.substr(0, last);
  }
  return {};
}

Result<> translate(const Row& row, Output& out) {
  const std::string_view from = row.text(1);
  for (std::string_view text = row.text(0); !text.empty();) {
    std::string_view character = take_character(text);
    if (const std::int32_t place = place_of(from, from.rfind(character)); place > 0) {
      const std::string_view rest = row.text(2).substr(offset_after(row.text(2), place - 1));
      character = rest.substr(0, offset_after(rest, 1));
    }
    out.append(character);
  }
  return {};
}

Result<> overlay(const Row& row, Output& out) {
  const std::string_view text = row.text(0);
  const std::int64_t start = row.integer(2);
  const std::int64_t count =
      row.integer_or(3, static_cast<std::int64_t>(count_characters(row.text(1))));
  std::int64_t resume = 0;
  if (__builtin_add_overflow(start, count, &resume)) {
    resume = start > 0 ? std::numeric_limits<std::int64_t>::max() : 0;
  }
  if (resume < 1) {
    return fail(fmt::format("overlay from {} for {} ends before the text begins", start, count),
                "count places from 1");
  }
  if (start > 1) out.append(text.substr(0, offset_after(text, start - 1)));
  out.append(row.text(1));
  out.append(text.substr(offset_after(text, resume - 1)));
  return {};
}

}  // namespace

void add_rewriting(FunctionRegistry& registry) {
  registry.add({.name = "lpad",
                .signature = "lpad(text, length[, filling])",
                .description = "Fills the text on the left up to the length, with spaces by "
                               "default. Longer text loses its end.",
                .example = {"lpad('ff', 4, '0')", R"("00ff")"},
                .bind = padder(Side::kLeft)});
  registry.add({.name = "rpad",
                .signature = "rpad(text, length[, filling])",
                .description = "Fills the text on the right up to the length, with spaces by "
                               "default. Longer text loses its end.",
                .example = {"rpad('ff', 4, '0')", R"("ff00")"},
                .bind = padder(Side::kRight)});
  registry.add({.name = "repeat",
                .signature = "repeat(text, count)",
                .description = "The text, count times over.",
                .example = {"repeat('0', 4)", R"("0000")"},
                .bind = binder({{kText, kInteger}}, arrow::utf8(), each_row(repeat))});
  registry.add({.name = "replace",
                .signature = "replace(text, from, to)",
                .description = "Replaces every occurrence of one text with another.",
                .example = {"replace('0xab', '0x', '')", R"("ab")"},
                .bind = binder({{kText, kText, kText}}, arrow::utf8(), each_row(replace))});
  registry.add({.name = "reverse",
                .signature = "reverse(text)",
                .description = "The characters in reverse order.",
                .example = {"reverse('abc')", R"("cba")"},
                .bind = binder({{kAnyAsText}}, arrow::utf8(), each_row(reverse))});
  registry.add(
      {.name = "translate",
       .aliases = {"translate3"},
       .signature = "translate(text, from, to)",
       .description = "Replaces each character of from with the one at the same place in to, or "
                      "removes it if there is none.",
       .example = {"translate('1.234,5', ',.', '.')", R"("1234.5")"},
       .bind = binder({{kAnyAsText, kAnyAsText, kAnyAsText}}, arrow::utf8(), each_row(translate))});
  registry.add({.name = "overlay",
                .signature = "overlay(text, replacement, start[, count])",
                .description = "Puts the replacement in place of count characters from start; by "
                               "default, as many as it has.",
                .example = {"overlay('0xabcdef', '..', 4, 4)", R"("0xa..f")"},
                .bind = binder({{kAnyAsText, kAnyAsText, kInteger, kInteger}, 1}, arrow::utf8(),
                               each_row(overlay))});
}

}  // namespace penstock::sql::text
