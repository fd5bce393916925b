#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include <arrow/type_fwd.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/exec/scalar.h"
#include "sql/exec/text_order.h"
#include "sql/functions/text/characters.h"
#include "sql/functions/text/parameters.h"
#include "sql/functions/text/rows.h"
#include "sql/functions/text/text.h"

namespace penstock::sql::text {
namespace {

using enum Parameter;

constexpr std::size_t kMaxEditDistanceSteps = 100'000'000;

bool contains(std::string_view text, std::string_view part) { return text.contains(part); }
bool starts_with(std::string_view text, std::string_view part) { return text.starts_with(part); }
bool ends_with(std::string_view text, std::string_view part) { return text.ends_with(part); }

// Occurrences may overlap. A negative start counts from the end, and searches backwards.
std::int32_t find_place(std::string_view text, std::string_view part, std::int64_t start,
                        std::int64_t occurrence) {
  if (start == 0 || occurrence < 1) return 0;
  const bool forwards = start > 0;
  if (start != 1 && magnitude(start) > count_characters(text) + (forwards ? 1 : 0)) return 0;
  std::size_t offset = forwards ? offset_after(text, start - 1) : offset_of_last(text, -start);
  for (;;) {
    offset = forwards ? text.find(part, offset) : text.rfind(part, offset);
    if (offset == std::string_view::npos || --occurrence == 0) return place_of(text, offset);
    if (offset == (forwards ? text.size() : 0)) return 0;
    offset = forwards ? offset + offset_after(text.substr(offset), 1)
                      : offset_of_last(text.substr(0, offset), 1);
  }
}

Result<> instr(const Row& row, Output& out) {
  out.set(find_place(row.text(0), row.text(1), row.integer_or(2, 1), row.integer_or(3, 1)));
  return {};
}

Result<> locate(const Row& row, Output& out) {
  const std::int64_t start = std::max<std::int64_t>(row.integer_or(2, 1), 0);
  out.set(find_place(row.text(1), row.text(0), start, 1));
  return {};
}

Result<> find_in_set(const Row& row, Output& out) {
  const std::vector<std::string_view> members = split(row.text(1), ',');
  const auto found = std::ranges::find_if(
      members, [&](std::string_view member) { return same_text(member, row.text(0)); });
  out.set(found == members.end() ? 0 : found - members.begin() + 1);
  return {};
}

std::vector<std::int32_t> code_points(std::string_view text) {
  std::vector<std::int32_t> codes;
  while (!text.empty()) codes.push_back(code_point(take_character(text)));
  return codes;
}

Result<> levenshtein(const Row& row, Output& out) {
  std::string_view longer = row.text(0);
  std::string_view shorter = row.text(1);
  if (longer.size() < shorter.size()) std::swap(longer, shorter);
  if (count_characters(longer) * count_characters(shorter) > kMaxEditDistanceSteps) {
    return fail(fmt::format("the product of the two lengths is above the limit of {}",
                            kMaxEditDistanceSteps),
                "shorten the texts with left");
  }
  const std::vector<std::int32_t> codes = code_points(shorter);
  // From what has been read of the longer text to each prefix of the shorter.
  std::vector<std::int32_t> distances(codes.size() + 1);
  std::ranges::iota(distances, 0);
  while (!longer.empty()) {
    const std::int32_t code = code_point(take_character(longer));
    std::int32_t diagonal = distances[0]++;
    for (std::size_t i = 0; i < codes.size(); ++i) {
      const std::int32_t substituted = diagonal + (codes[i] == code ? 0 : 1);
      diagonal = distances[i + 1];
      distances[i + 1] = std::min({substituted, diagonal + 1, distances[i] + 1});
    }
  }
  out.set(distances.back());
  return {};
}

}  // namespace

void add_searching(FunctionRegistry& registry) {
  registry.add({.name = "contains",
                .signature = "contains(text, part)",
                .description = "Whether the part occurs in the text.",
                .example = {"contains('Wrapped Ether', 'Ether')", "true"},
                .bind = scalar(contains)});
  registry.add({.name = "starts_with",
                .aliases = {"startswith"},
                .signature = "starts_with(text, prefix)",
                .description = "Whether the text begins with the prefix.",
                .example = {"starts_with('0xab', '0x')", "true"},
                .bind = scalar(starts_with)});
  registry.add({.name = "ends_with",
                .aliases = {"endswith"},
                .signature = "ends_with(text, suffix)",
                .description = "Whether the text ends with the suffix.",
                .example = {"ends_with('name.eth', '.eth')", "true"},
                .bind = scalar(ends_with)});
  registry.add({.name = "strpos",
                .aliases = {"position"},
                .signature = "strpos(text, part)",
                .description = "Where the part first occurs, counting from 1; 0 if it does not. "
                               "Also written POSITION(part IN text).",
                .example = {"strpos('name.eth', '.')", "5"},
                .bind = binder({{kText, kText}}, arrow::int32(), each_row(instr))});
  registry.add(
      {.name = "instr",
       .signature = "instr(text, part[, start[, occurrence]])",
       .description = "Where the part occurs, counting from 1; 0 if it does not. A negative start "
                      "counts from the end and searches backwards.",
       .example = {"instr('a.b.c', '.', -1)", "4"},
       .bind = binder({{kText, kText, kInteger, kInteger}, 2}, arrow::int32(), each_row(instr))});
  registry.add({.name = "locate",
                .signature = "locate(part, text[, start])",
                .description =
                    "Where the part first occurs from start on, counting from 1; 0 if it does not.",
                .example = {"locate('.', 'a.b.c', 3)", "4"},
                .bind = binder({{kText, kText, kInteger}, 1}, arrow::int32(), each_row(locate))});
  registry.add({.name = "find_in_set",
                .signature = "find_in_set(text, members)",
                .description = "The place of the text among comma-separated members, counting from "
                               "1; 0 if it is not one.",
                .example = {"find_in_set('b', 'a,b,c')", "2"},
                .bind = binder({{kAnyAsText, kAnyAsText}}, arrow::int32(), each_row(find_in_set))});
  registry.add({.name = "levenshtein",
                .signature = "levenshtein(text, other)",
                .description = "The fewest insertions, deletions and changes of a character that "
                               "turn one text into the other.",
                .example = {"levenshtein('USDC', 'USDT')", "1"},
                .bind = binder({{kText, kText}}, arrow::int32(), each_row(levenshtein))});
}

}  // namespace penstock::sql::text
