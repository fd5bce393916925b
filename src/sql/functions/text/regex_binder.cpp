#include "sql/functions/text/regex_binder.h"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "sql/exec/scalar.h"
#include "sql/functions/text/regex_syntax.h"

namespace penstock::sql::text {
namespace {

constexpr std::size_t kRememberedPatterns = 16;

using Remembered = std::map<std::pair<std::string, std::string>, Result<Regex>>;

const Result<Regex>& regex_of_row(const RegexFunction& function, const Row& row) {
  auto& remembered = row.context().scratch<Remembered>(&function);
  const Remembered::key_type key(row.text_or(1, ""), row.text_or(function.flags_argument, ""));
  if (const auto found = remembered.find(key); found != remembered.end()) return found->second;
  if (remembered.size() == kRememberedPatterns) remembered.clear();
  return remembered.emplace(key, function.compile(key.first, key.second)).first->second;
}

bool gives_null(const RegexFunction& function, const Error& error) {
  return function.invalid_pattern_gives_null && is_invalid_pattern(error);
}

// Empty text for an argument that is left out; nothing for a column or NULL.
std::optional<std::string_view> known_text(Call& call, std::size_t argument) {
  if (argument >= call.size()) return "";
  return constant_of<std::string_view>(*call.arguments()[argument]);
}

std::optional<Binding> bind_call(const std::shared_ptr<const RegexFunction>& function, Call& call) {
  if (!function->parameters.accept(call)) return std::nullopt;
  const auto pattern = known_text(call, 1);
  const auto flags = known_text(call, function->flags_argument);
  std::shared_ptr<const Result<Regex>> constant;
  if (pattern && flags) {
    constant = std::make_shared<const Result<Regex>>(function->compile(*pattern, *flags));
    if (!*constant && !gives_null(*function, constant->error())) {
      return call.error(call.span(1), constant->error().message, constant->error().hint);
    }
  }
  const auto apply = [function, constant](const Row& row, Output& out) -> Result<> {
    const Result<Regex>& regex = constant ? *constant : regex_of_row(*function, row);
    if (regex) return function->apply(*regex, row, out);
    if (!gives_null(*function, regex.error())) return std::unexpected(regex.error());
    out.set_null();
    return {};
  };
  return Binding{function->result, each_row(apply, function->strict)};
}

}  // namespace

BindFunction regex_binder(RegexFunction function) {
  return std::bind_front(bind_call, std::make_shared<const RegexFunction>(std::move(function)));
}

}  // namespace penstock::sql::text
