#include "sinks/postgres/undo/trigger.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <re2/re2.h>

namespace penstock::sinks::pg {
namespace {

// These come with Postgres, and fill the column that their first argument names, or skip an idle
// update.
constexpr std::array<std::string_view, 5> kHarmlessSymbols{
    "moddatetime", "insert_username", "tsvector_update_trigger_byid",
    "tsvector_update_trigger_bycolumn", "suppress_redundant_updates_trigger"};

constexpr std::string_view kName = R"(("(?:[^"]|"")+"|[\pL\pN_$]+))";
constexpr std::string_view kStatementStart = R"((?:;|\b(?:begin|then|else|loop)\b)\s*)";

// Triggers are read again for each commit, and compiling costs far more than matching.
const RE2& compiled(std::string_view pattern) {
  thread_local std::map<std::string, RE2> cache;
  const std::string ignoring_case = fmt::format("(?is){}", pattern);
  return cache.try_emplace(ignoring_case, ignoring_case).first->second;
}

bool has(std::string_view code, std::string_view pattern) {
  return RE2::PartialMatch(code, compiled(pattern));
}

// The pattern's one group, for each match.
std::vector<std::string> find_all(std::string_view code, std::string_view pattern) {
  const RE2& regex = compiled(pattern);
  std::vector<std::string> found;
  absl::string_view rest(code.data(), code.size());
  for (std::string one; RE2::FindAndConsume(&rest, regex, &one);) found.push_back(one);
  return found;
}

std::string unquoted(std::string name) {
  if (name.starts_with('"')) {
    name = name.substr(1, name.size() - 2);
    RE2::GlobalReplace(&name, R"("")", R"(")");
  } else {
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return name;
}

// The fields of NEW that get a value, as they are spelled.
std::vector<std::string> assigned_in(std::string_view code) {
  auto fields = find_all(
      code, fmt::format(R"({}new\s*\.\s*{}(?:\[[^;]*?\]|\.\w+)*\s*:?=)", kStatementStart, kName));
  for (const auto& targets :
       find_all(code, R"(\binto\s+(?:strict\s+)?([^\s,;]+(?:\s*,\s*[^\s,;]+)*))")) {
    fields.append_range(find_all(targets, fmt::format(R"(\bnew\.{})", kName)));
  }
  return fields;
}

// A sink's key is never NULL, an upsert's new key is the old one, and chain data is in lower case.
// A key that does change is caught as it is written.
bool only_fills_or_pins(std::string_view code, const std::string& field) {
  return has(code,
             fmt::format(R"(\bnew\.{0}\s+is\s+null|=\s*(coalesce|lower)\s*\(\s*new\.{0}\s*[,)])"
                         R"(|\bnew\.{0}\s*:?=\s*old\.{0}\s*;)",
                         RE2::QuoteMeta(field)));
}

bool is_set_from_clock(std::string_view code, const std::string& field) {
  const auto values = find_all(
      code, fmt::format(R"({}new\.{}\s*:?=([^;]*))", kStatementStart, RE2::QuoteMeta(field)));
  return !values.empty() && std::ranges::all_of(values, [](const std::string& value) {
    return has(value, R"(\b(now|(current_|local|clock_|statement_|transaction_)timestamp)\b)") &&
           !has(value, R"(\b(new|old)\.)");
  });
}

}  // namespace

Trigger Trigger::read(std::string name, std::int64_t events, std::string_view language,
                      std::string source, std::string argument, const Table& table) {
  Trigger trigger{std::move(name)};
  const bool writes = (events & (kInsert | kUpdate)) != 0;
  if (language != "plpgsql") {
    const bool is_harmless = std::ranges::contains(kHarmlessSymbols, source);
    trigger.may_edit = writes && !is_harmless;
    if (is_harmless) trigger.stamps = {std::move(argument)};
    return trigger;
  }
  std::string& code = source;
  RE2::GlobalReplace(&code, compiled(R"('[^']*'|--[^\n]*|/\*.*?\*/)"), " ");

  const bool deletes = (events & kDelete) != 0;
  const auto returned = find_all(code, R"(\breturn\b\s*([^;]*))");
  const auto passes_row_on = [&](const std::string& value) {
    return has(value, R"(^new\s*$)") ||
           (deletes && has(value, R"(^(old|coalesce\s*\(\s*new\s*,\s*old\s*\))\s*$)"));
  };
  const bool skips = std::ranges::any_of(returned, [](const std::string& value) {
    return has(value, R"(^null\s*$|\b(then|else)\s+null\b)");
  });
  // For a delete, NEW is NULL until it is assigned to.
  const auto is_null_for_deletes = [](const std::string& value) {
    return has(value, R"(^(new|null)\s*$)");
  };
  const std::vector<std::string> assigned = assigned_in(code);
  trigger.keeps_rows = deletes && ((skips && (!writes || !has(code, R"(\btg_op\b)"))) ||
                                   (assigned.empty() && !has(code, R"(\bnew\s*:?=)") &&
                                    std::ranges::all_of(returned, is_null_for_deletes)));
  if (!writes) return trigger;

  trigger.may_edit =
      !std::ranges::all_of(returned, passes_row_on) ||
      has(code, fmt::format(R"({}(new\s*:?=|call\b)|\binto\s+(strict\s+)?new[\s;]|\balias\b)",
                            kStatementStart));
  for (const std::string& field : assigned) {
    const std::string column = unquoted(field);
    const bool is_key = std::ranges::contains(table.key, column);
    if (table.find(column) == nullptr) continue;
    if (!is_key && is_set_from_clock(code, field)) {
      trigger.stamps.push_back(column);
      continue;
    }
    trigger.may_edit = true;
    trigger.changes_key |= is_key && !only_fills_or_pins(code, field);
  }
  // An audit trigger writes elsewhere too, but then lets the row through.
  const bool may_pass = std::ranges::any_of(
      returned, [](const std::string& value) { return has(value, R"(\bnew\b)"); });
  constexpr std::string_view kThenSkips =
      R"([^;]*;\s*(?:(?:els(?:e|if)\b.*?)?\bend\s+if\s*;\s*)*return\s+null\b)";
  const auto writes_elsewhere = find_all(
      code, fmt::format(R"(\b(insert\s+into|merge\s+into|execute|call|perform\s+[\w."]+\s*\(){})",
                        may_pass ? kThenSkips : ""));
  const auto is_not_a_notice = [](const std::string& call) { return !has(call, R"(\bpg_)"); };
  trigger.diverts_rows =
      (events & kInsert) != 0 && skips && std::ranges::any_of(writes_elsewhere, is_not_a_notice);
  return trigger;
}

}  // namespace penstock::sinks::pg
