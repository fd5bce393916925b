#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <absl/strings/ascii.h>
#include <arrow/type_fwd.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/exec/scalar.h"
#include "sql/exec/text_order.h"
#include "sql/functions/text/characters.h"
#include "sql/functions/text/regex_binder.h"
#include "sql/functions/text/text.h"

namespace penstock::sql::text {
namespace {

using enum Parameter;

constexpr std::size_t kAllGroups = SIZE_MAX;

Result<Regex> compile_ignoring_case(std::string_view pattern, std::string_view /*flags*/) {
  return Regex::compile(pattern, "i");
}

Result<Regex> compile_without_global(std::string_view pattern, std::string_view flags) {
  std::string others(flags);
  std::erase(others, 'g');
  return Regex::compile(pattern, others);
}

Result<Regex> compile_ilike(std::string_view pattern, std::string_view /*flags*/) {
  std::string regex = "^";
  while (!pattern.empty()) {
    std::string_view character = take_character(pattern);
    if (character == "%" || character == "_") {
      regex += character == "%" ? ".*" : ".";
      continue;
    }
    if (character == "\\" && !pattern.empty()) character = take_character(pattern);
    regex += fmt::format(R"(\x{{{:x}}})", code_point(character));
  }
  return Regex::compile(regex + "$", "is");
}

Result<> occurs(const Regex& regex, const Row& row, Output& out) {
  out.set(regex.occurs_in(row.text(0)) ? 1 : 0);
  return {};
}

Result<> does_not_occur(const Regex& regex, const Row& row, Output& out) {
  out.set(regex.occurs_in(row.text(0)) ? 0 : 1);
  return {};
}

BindFunction match_operator(decltype(RegexFunction::apply) apply,
                            decltype(RegexFunction::compile) compile) {
  return regex_binder({{{kText, kText}}, arrow::boolean(), std::move(apply), compile});
}

Result<> groups_of_first(const Regex& regex, const Row& row, Output& out) {
  Matches matches(regex, row.text(0), kAllGroups);
  if (!matches.next()) {
    out.set_null();
    return {};
  }
  for (std::size_t i = regex.group_count() == 0 ? 0 : 1; i <= regex.group_count(); ++i) {
    if (const auto group = matches.group(i)) out.add_item(group);
  }
  return {};
}

Result<> extract(const Regex& regex, const Row& row, Output& out) {
  const auto number = static_cast<std::size_t>(row.integer_or(2, 0));
  Matches matches(regex, row.text(0), number);
  out.append_or_null(matches.next() ? matches.group(number) : std::nullopt);
  return {};
}

Result<> extract_all(const Regex& regex, const Row& row, Output& out) {
  const auto number = static_cast<std::size_t>(row.integer_or(2, 1));
  if (number > regex.group_count()) {
    out.set_null();
    return {};
  }
  for (Matches matches(regex, row.text(0), number); matches.next();) {
    out.add_item(matches.group(number));
  }
  return {};
}

// Removes the group's name or number that follows a $ or a backslash. Nothing if there is none.
std::optional<std::string_view> take_reference(std::string_view& rest, char sign) {
  if (sign == '$' && rest.starts_with('{')) {
    const std::size_t close = rest.find('}');
    if (close == std::string_view::npos) return std::nullopt;
    return std::exchange(rest, rest.substr(close + 1)).substr(1, close - 1);
  }
  const auto belongs = [sign](char c) {
    return sign == '$' ? absl::ascii_isalnum(c) || c == '_' : absl::ascii_isdigit(c);
  };
  const std::size_t size = std::ranges::find_if_not(rest, belongs) - rest.begin();
  if (sign == '$' && size == 0) return std::nullopt;
  return std::exchange(rest, rest.substr(size)).substr(0, size);
}

// A reference to no group stands for empty text.
void append_expanded(Output& out, std::string_view replacement, const Regex& regex,
                     const Matches& matches) {
  for (;;) {
    const std::size_t found = replacement.find_first_of("$\\");
    out.append(replacement.substr(0, found));
    if (found == std::string_view::npos) return;
    const char sign = replacement[found];
    replacement.remove_prefix(found + 1);
    if (const auto name = take_reference(replacement, sign)) {
      const auto number = parse_int64(*name);
      const std::size_t group = number ? static_cast<std::size_t>(*number)
                                       : regex.group_named(*name).value_or(std::string_view::npos);
      out.append(matches.group(group).value_or(""));
    } else {
      out.append("$");
      if (replacement.starts_with('$')) replacement.remove_prefix(1);
    }
  }
}

// Three arguments are Turbo's function, and four are DataFusion's.
Result<> replace_matches(const Regex& regex, const Row& row, Output& out) {
  const std::string_view text = row.text(0);
  const bool literal =
      row.size() == 3 || row.text(2).find_first_of("$\\") == std::string_view::npos;
  const bool all = row.text_or(3, "g").contains('g');
  std::size_t copied = 0;
  for (Matches matches(regex, text, literal ? 0 : kAllGroups); matches.next();) {
    out.append(text.substr(copied, matches.begin() - copied));
    if (literal) {
      out.append(row.text(2));
    } else {
      append_expanded(out, row.text(2), regex, matches);
    }
    copied = matches.end();
    if (!all) break;
  }
  out.append(text.substr(copied));
  return {};
}

std::optional<Binding> bind_replace(Call& call) {
  return regex_binder({.parameters = {{kText, kText, kText, kText}, 1},
                       .result = arrow::utf8(),
                       .apply = replace_matches,
                       .compile = compile_without_global,
                       .flags_argument = 3,
                       .invalid_pattern_gives_null = call.size() == 3})(call);
}

Result<std::size_t> start_offset(const Row& row) {
  const std::int64_t start = row.integer_or(2, 1);
  if (start < 1) return fail(fmt::format("the start cannot be {}", start), "count places from 1");
  return offset_after(row.text(0), start - 1);
}

// Two arguments are Turbo's function. DataFusion's finds nothing if either is empty or NULL.
Result<> count_matches(const Regex& regex, const Row& row, Output& out) {
  if (row.size() > 2) {
    if (row.text_or(0, "").empty() || row.text_or(1, "").empty()) return {};
    if (row.is_null(2)) return fail("the start cannot be NULL", "count places from 1");
  }
  const std::size_t offset = TRY(start_offset(row));
  std::int64_t count = 0;
  for (Matches matches(regex, row.text(0).substr(offset)); matches.next();) ++count;
  out.set(count);
  return {};
}

std::optional<Binding> bind_count(Call& call) {
  return regex_binder({.parameters = {{kText, kText, kInteger, kText}, 2},
                       .result = arrow::int64(),
                       .apply = count_matches,
                       .flags_argument = 3,
                       .strict = call.size() == 2 ? 2U : 0U})(call);
}

Result<> place_of_match(const Regex& regex, const Row& row, Output& out) {
  const std::size_t offset = TRY(start_offset(row));
  std::int64_t occurrence = row.integer_or(3, 1);
  if (occurrence < 1) {
    return fail(fmt::format("the occurrence cannot be {}", occurrence), "count matches from 1");
  }
  if (row.integer_or(2, 1) > place_of(row.text(0), offset)) return {};
  for (Matches matches(regex, row.text(0).substr(offset)); matches.next();) {
    if (--occurrence > 0) continue;
    out.set(place_of(row.text(0), offset + matches.begin()));
    break;
  }
  return {};
}

std::optional<Binding> bind_ilike(Call& call) {
  const Vector* pattern = call.constant(1);
  if (pattern == nullptr || !is_text(pattern->type()) || pattern->is_null(0) ||
      !address_in(Reader<std::string_view>(*pattern)[0])) {
    return match_operator(occurs, compile_ilike)(call);
  }
  return bind_scalar(call, same_text);
}

}  // namespace

void add_regex_functions(FunctionRegistry& registry) {
  registry.add({.name = "ILIKE",
                .signature = "text [NOT] ILIKE pattern",
                .description = "LIKE, ignoring case.",
                .example = {"'Wrapped Ether' ILIKE '%ether'", "true"},
                .bind = bind_ilike});
  registry.add({.name = "~",
                .signature = "text ~ pattern",
                .description = "Whether the regular expression matches anywhere in the text.",
                .example = {"'0xab' ~ '^0x[0-9a-f]+$'", "true"},
                .bind = match_operator(occurs, Regex::compile)});
  registry.add({.name = "~*",
                .signature = "text ~* pattern",
                .description = "Whether the regular expression matches anywhere, ignoring case.",
                .example = {"'USDC' ~* '^usd'", "true"},
                .bind = match_operator(occurs, compile_ignoring_case)});
  registry.add({.name = "!~",
                .signature = "text !~ pattern",
                .description = "Whether the regular expression matches nowhere in the text.",
                .example = {"'USDC' !~ '^usd'", "true"},
                .bind = match_operator(does_not_occur, Regex::compile)});
  registry.add({.name = "!~*",
                .signature = "text !~* pattern",
                .description = "Whether the regular expression matches nowhere, ignoring case.",
                .example = {"'USDC' !~* '^usd'", "false"},
                .bind = match_operator(does_not_occur, compile_ignoring_case)});
  registry.add(
      {.name = "regexp_like",
       .aliases = {"regexp", "similar"},
       .signature = "regexp_like(text, pattern[, flags])",
       .description =
           "Whether the regular expression matches anywhere. Flags: i ignores case, m makes ^ and "
           "$ match at lines, s lets . match a newline, U swaps greedy and lazy.",
       .example = {"regexp_like('USDC', '^usd', 'i')", "true"},
       .bind = regex_binder({.parameters = {{kText, kText, kText}, 1},
                             .result = arrow::boolean(),
                             .apply = occurs,
                             .flags_argument = 2,
                             .strict = 2})});
  registry.add({.name = "regexp_match",
                .signature = "regexp_match(text, pattern[, flags])",
                .description = "The list of groups that took part in the first match, or of the "
                               "whole match if the pattern has none; NULL if there is no match.",
                .example = {"regexp_match('ETH/USD', '(.+)/(.+)')", R"(["ETH","USD"])"},
                .bind = regex_binder({.parameters = {{kText, kText, kText}, 1},
                                      .result = text_list(),
                                      .apply = groups_of_first,
                                      .flags_argument = 2,
                                      .strict = 2})});
  registry.add({.name = "regexp_extract",
                .signature = "regexp_extract(text, pattern[, group])",
                .description = "A group of the first match, by default the whole match. NULL if "
                               "there is no match or no such group, or if the pattern is invalid.",
                .example = {"regexp_extract('ETH/USD', '/(.+)', 1)", R"("USD")"},
                .bind = regex_binder({.parameters = {{kText, kText, kInteger}, 1},
                                      .result = arrow::utf8(),
                                      .apply = extract,
                                      .invalid_pattern_gives_null = true})});
  registry.add({.name = "regexp_extract_all",
                .signature = "regexp_extract_all(text, pattern[, group])",
                .description = "The list of a group, by default the first, of every match. NULL if "
                               "there is no such group or the pattern is invalid.",
                .example = {"regexp_extract_all('[1,20]', '([0-9]+)')", R"(["1","20"])"},
                .bind = regex_binder({.parameters = {{kText, kText, kInteger}, 1},
                                      .result = text_list(),
                                      .apply = extract_all,
                                      .invalid_pattern_gives_null = true})});
  registry.add({.name = "regexp_substr",
                .signature = "regexp_substr(text, pattern)",
                .description = "The first match; NULL if there is none.",
                .example = {"regexp_substr('pool 42', '[0-9]+')", R"("42")"},
                .bind = regex_binder({{{kText, kText}}, arrow::utf8(), extract})});
  registry.add({.name = "regexp_replace",
                .signature = "regexp_replace(text, pattern, replacement[, flags])",
                .description = "Without flags, replaces every match with literal text, and gives "
                               "NULL if the pattern is invalid. With flags, replaces the first "
                               "match, or all for g, and \\1 or ${1} stands for a group.",
                .example = {"regexp_replace('a1b22', '[0-9]+', '#')", R"("a#b#")"},
                .bind = bind_replace});
  registry.add({.name = "regexp_count",
                .signature = "regexp_count(text, pattern[, start[, flags]])",
                .description = "The number of matches.",
                .example = {"regexp_count('a1b22', '[0-9]+')", "2"},
                .bind = bind_count});
  registry.add({.name = "regexp_instr",
                .signature = "regexp_instr(text, pattern[, start[, occurrence]])",
                .description = "Where a match begins, counting from 1; 0 if there is none.",
                .example = {"regexp_instr('a1b22', '[0-9]+', 1, 2)", "4"},
                .bind = regex_binder(
                    {{{kText, kText, kInteger, kInteger}, 2}, arrow::int32(), place_of_match})});
}

}  // namespace penstock::sql::text
