#include "cli/function_reference.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"

namespace penstock::cli {
namespace {

std::string cell(std::string_view text) {
  return fmt::to_string(fmt::join(split(text, '|'), "\\|"));
}

// Operators stay in the order of their registration; functions go by name.
std::string_view sort_key(const sql::Function* function) {
  return function->is_operator() ? std::string_view() : function->name;
}

}  // namespace

std::string function_reference(const sql::FunctionRegistry& functions) {
  std::string page =
      "# Functions\n\n"
      "`penstock sql --functions` writes this page, and the tests run its examples. Results are "
      "shown as\nJSON. A NULL argument gives NULL unless the description says otherwise.\n";
  for (auto rest = std::span(functions.all()); !rest.empty();) {
    const std::string& family = rest.front().family;
    std::vector<const sql::Function*> members;
    for (; !rest.empty() && rest.front().family == family; rest = rest.subspan(1)) {
      members.push_back(&rest.front());
    }
    std::ranges::stable_sort(members, {}, sort_key);

    page += fmt::format("\n## {}\n\n| Form | Gives | Example |\n|---|---|---|\n", family);
    for (const sql::Function* function : members) {
      const std::string aliases =
          function->aliases.empty()
              ? ""
              : fmt::format(" Also `{}`.", fmt::join(function->aliases, "`, `"));
      page += fmt::format("| `{}` | {} | `{}` → `{}` |\n", cell(function->signature),
                          cell(function->description + aliases), cell(function->example.expression),
                          cell(function->example.result));
    }
  }
  return page;
}

}  // namespace penstock::cli
