#include "ops/scaffold/sql_names.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::ops {
namespace {

constexpr std::size_t kMaxNameBytes = 63;

// Postgres's reserved words and system columns, our SQL's reserved words, and the two words that a
// Solidity declaration would not take as a parameter's name.
constexpr std::string_view kReserved =
    "all analyse analyze and any array as asc asymmetric authorization binary both case cast check "
    "collate collation column concurrently constraint create cross current_catalog current_date "
    "current_role current_schema current_time current_timestamp current_user default deferrable "
    "desc distinct do else end except false fetch for foreign freeze from full grant group having "
    "ilike in initially inner intersect into is isnull join lateral leading left like limit "
    "localtime localtimestamp natural not notnull null offset on only or order outer overlaps "
    "placing primary references returning right select session_user similar some symmetric "
    "system_user table tablesample then to trailing true union unique user using variadic verbose "
    "when where window with "
    "cmax cmin ctid tableoid xmax xmin between indexed payable";

// Also at the last capital of an abbreviation that a word follows, as in "URIChanged".
bool starts_word(std::string_view text, std::size_t at) {
  if (at == 0 || !absl::ascii_isupper(text[at])) return false;
  return !absl::ascii_isupper(text[at - 1]) ||
         (at + 1 < text.size() && absl::ascii_islower(text[at + 1]));
}

}  // namespace

std::string snake_case(std::string_view text) {
  std::string name;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_kept = absl::ascii_isalnum(text[i]);
    if ((!is_kept || starts_word(text, i)) && !name.empty() && !name.ends_with('_')) name += '_';
    if (is_kept) name += text[i];
  }
  if (name.ends_with('_')) name.pop_back();
  return ascii_lower(name);
}

std::string SqlNames::claim(std::string_view wanted) {
  const std::string stem =
      fmt::format("{}{}", wanted.empty() || absl::ascii_isdigit(wanted.front()) ? "_" : "", wanted);
  std::string suffix = std::ranges::contains(split(kReserved, ' '), stem) ? "_" : "";
  for (int repeat = 2;;) {
    std::string name = stem.substr(0, kMaxNameBytes - suffix.size()) + suffix;
    if (taken_.insert(name).second) return name;
    suffix = suffix.empty() ? "_" : fmt::format("_{}", repeat++);
  }
}

}  // namespace penstock::ops
