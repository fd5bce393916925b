#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include <arrow/type_fwd.h>

#include "base/text/text.h"
#include "sql/exec/scalar.h"
#include "sql/functions/text/characters.h"
#include "sql/functions/text/parameters.h"
#include "sql/functions/text/rows.h"
#include "sql/functions/text/text.h"

namespace penstock::sql::text {
namespace {

using enum Parameter;

// The pieces between delimiters, from the left. An empty delimiter leaves one piece.
class Pieces {
 public:
  Pieces(std::string_view text, std::string_view delimiter) : rest_(text), delimiter_(delimiter) {}

  std::optional<std::string_view> next() {
    if (ended_) return std::nullopt;
    const std::size_t end = delimiter_.empty() ? std::string_view::npos : rest_.find(delimiter_);
    const std::string_view piece = rest_.substr(0, end);
    ended_ = end == std::string_view::npos;
    if (!ended_) rest_.remove_prefix(end + delimiter_.size());
    return piece;
  }

 private:
  std::string_view rest_;
  std::string_view delimiter_;
  bool ended_ = false;
};

std::optional<std::string_view> split_index(std::string_view text, std::string_view delimiter,
                                            std::int64_t index) {
  if (index < 0) return std::nullopt;
  Pieces pieces(text, delimiter);
  std::optional<std::string_view> piece = pieces.next();
  for (; piece && index > 0; --index) piece = pieces.next();
  return piece;
}

Result<> split_part(const Row& row, Output& out) {
  const std::string_view text = row.text(0);
  const std::string_view delimiter = row.text(1);
  const std::int64_t place = row.integer(2);
  if (place == 0) {
    return fail("split_part has no piece 0", "count from 1, or use split_index to count from 0");
  }
  if (delimiter.empty()) {
    // As in DataFusion, the characters are the pieces, with an empty one at each end.
    const std::int64_t index =
        place > 0 ? place - 2 : static_cast<std::int64_t>(count_characters(text)) + place + 1;
    const std::string_view rest = index < 0 ? "" : text.substr(offset_after(text, index));
    out.append(rest.substr(0, offset_after(rest, 1)));
    return {};
  }
  std::int64_t index = place > 0 ? place - 1 : place;
  if (place < 0) {
    for (Pieces pieces(text, delimiter); pieces.next();) ++index;
  }
  out.append(split_index(text, delimiter, index).value_or(""));
  return {};
}

std::string_view substr_index(std::string_view text, std::string_view delimiter,
                              std::int64_t count) {
  if (count == 0 || delimiter.empty()) return "";
  std::string_view rest = text;
  for (std::uint64_t left = magnitude(count); left > 0; --left) {
    const std::size_t found = count > 0 ? rest.find(delimiter) : rest.rfind(delimiter);
    if (found == std::string_view::npos) return text;
    rest = count > 0 ? rest.substr(found + delimiter.size()) : rest.substr(0, found);
  }
  const std::size_t dropped = rest.size() + delimiter.size();
  return count > 0 ? text.substr(0, text.size() - dropped) : text.substr(dropped);
}

// With no delimiter, the items are the characters.
void add_items(Output& out, std::string_view text, std::optional<std::string_view> delimiter,
               std::optional<std::string_view> null_text) {
  const auto add = [&](std::string_view item) {
    out.add_item(item == null_text ? std::nullopt : std::optional(item));
  };
  if (delimiter) {
    Pieces pieces(text, *delimiter);
    while (const auto piece = pieces.next()) add(*piece);
  } else {
    while (!text.empty()) add(take_character(text));
  }
}

Result<> split_to_list(const Row& row, Output& out) {
  const std::string_view delimiter = row.text_or(1, " ");
  add_items(out, row.text(0), delimiter.empty() ? std::nullopt : std::optional(delimiter),
            std::nullopt);
  return {};
}

Result<> string_to_array(const Row& row, Output& out) {
  const auto given = [&](std::size_t argument) {
    return row.has(argument) ? std::optional(row.text(argument)) : std::nullopt;
  };
  add_items(out, row.text(0), given(1), given(2));
  return {};
}

}  // namespace

void add_splitting(FunctionRegistry& registry) {
  registry.add({.name = "split_index",
                .signature = "split_index(text, delimiter, index)",
                .description = "One piece of the text, counting from 0; NULL if there is none.",
                .example = {"split_index('a,b,c', ',', 1)", R"("b")"},
                .bind = scalar(split_index)});
  registry.add(
      {.name = "split_part",
       .signature = "split_part(text, delimiter, place)",
       .description = "One piece of the text, counting from 1, or from the end if negative; empty "
                      "if there is none.",
       .example = {"split_part('a,b,c', ',', -1)", R"("c")"},
       .bind = binder({{kAnyAsText, kAnyAsText, kInteger}}, arrow::utf8(), each_row(split_part))});
  registry.add({.name = "substr_index",
                .aliases = {"substring_index"},
                .signature = "substr_index(text, delimiter, count)",
                .description =
                    "The first pieces with their delimiters; for a negative count, the last ones.",
                .example = {"substr_index('pay.name.eth', '.', -2)", R"("name.eth")"},
                .bind = binder({{kAnyAsText, kAnyAsText, kInteger}}, arrow::utf8(),
                               row_kernel(substr_index))});
  registry.add(
      {.name = "split",
       .signature = "split(text, delimiter)",
       .description =
           "The list of pieces, empty ones included. An empty delimiter gives the characters.",
       .example = {"split('a,,b', ',')", R"(["a","","b"])"},
       .bind = binder({{kText, kText}}, text_list(), each_row(split_to_list))});
  registry.add({.name = "_gs_split_string_to_array",
                .signature = "_gs_split_string_to_array(text[, delimiter])",
                .description = "Like split, with a space as the default delimiter.",
                .example = {"_gs_split_string_to_array('a b')", R"(["a","b"])"},
                .bind = binder({{kText, kText}, 1}, text_list(), each_row(split_to_list))});
  registry.add(
      {.name = "string_to_array",
       .aliases = {"string_to_list"},
       .signature = "string_to_array(text, delimiter[, null_text])",
       .description = "The list of pieces, with NULL for those that equal null_text. A NULL "
                      "delimiter gives the characters, and an empty one the whole text.",
       .example = {"string_to_array('a,-,b', ',', '-')", R"(["a",null,"b"])"},
       .bind = binder({{kText, kText, kText}, 1}, text_list(), each_row(string_to_array, 1))});
}

}  // namespace penstock::sql::text
