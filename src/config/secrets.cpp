#include "config/secrets.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "base/text.h"

namespace penstock::config {
namespace {

constexpr std::string_view kPrefix = "PENSTOCK_SECRET_";

// Secret names may hold characters that a shell does not allow in a variable's.
std::string variable_for(std::string_view secret) {
  std::string name = ascii_upper(secret);
  std::ranges::replace_if(
      name, [](char c) { return (c < 'A' || c > 'Z') && (c < '0' || c > '9'); }, '_');
  return fmt::format("{}{}", kPrefix, name);
}

}  // namespace

std::optional<std::string> find_secret(const NodeContext& node, std::string_view example) {
  const Text* name = node.settings.text("secret_name");
  if (name == nullptr) return std::nullopt;
  if (name->value.find_first_of(":={@") != std::string::npos) {
    node.diagnostics.error(
        node.settings.where(),
        fmt::format("'secret_name' in {} looks like the secret itself", node.settings.owner()),
        "write a name there, such as MY_SECRET, and put the value in the "
        "variable PENSTOCK_SECRET_MY_SECRET");
    return std::nullopt;
  }
  if (node.offline) return std::nullopt;
  const std::string variable = variable_for(name->value);
  if (auto value = node.environment.get(std::string(kPrefix) + name->value)) return value;
  if (auto value = node.environment.get(variable)) return value;

  std::vector<std::string> known;
  for (const auto& [other, value] : node.environment.all()) {
    if (other.starts_with(kPrefix) && !value.empty()) known.push_back(other.substr(kPrefix.size()));
  }
  std::string hint = fmt::format("export {}='{}'", variable, example);
  if (const auto meant = nearest(name->value, known)) {
    hint = fmt::format("did you mean '{}'? Otherwise, {}", *meant, hint);
  }
  node.diagnostics.error(name->span, fmt::format("the secret '{}' is not set", name->value), hint);
  return std::nullopt;
}

void report_unusable_secret(const NodeContext& node, const Error& error) {
  node.diagnostics.error(node.settings.span("secret_name"),
                         fmt::format("the secret '{}' cannot be used: {}",
                                     node.settings.text_or("secret_name", ""), error.message),
                         error.hint);
}

}  // namespace penstock::config
