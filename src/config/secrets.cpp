#include "config/secrets.h"

#include <vector>

#include <fmt/format.h>

#include "base/text/text.h"
#include "config/secret_store.h"

namespace penstock::config {
namespace {

constexpr std::string_view kPrefix = "PENSTOCK_SECRET_";

std::vector<std::string> known_secrets(const Environment& environment) {
  auto known = SecretStore::open(environment)
                   .and_then(&SecretStore::keys)
                   .value_or(std::vector<std::string>{});
  for (const auto& [other, value] : environment.all()) {
    if (other.starts_with(kPrefix) && !value.empty()) known.push_back(other.substr(kPrefix.size()));
  }
  return known;
}

}  // namespace

std::optional<std::string> secret_variable(const Environment& environment, std::string_view name) {
  for (const std::string& suffix : {std::string(name), secret_key(name)}) {
    if (std::string variable = std::string(kPrefix) + suffix; environment.get(variable)) {
      return variable;
    }
  }
  return std::nullopt;
}

Result<std::optional<std::string>> secret_value(const Environment& environment,
                                                std::string_view name) {
  if (const auto variable = secret_variable(environment, name)) return environment.get(*variable);
  const auto store = SecretStore::open(environment);
  if (!store) return std::nullopt;  // With no home, nothing is stored.
  return TRY(store->find(name)).transform([](const StoredSecret& secret) { return secret.value; });
}

std::optional<std::string> find_secret(const NodeContext& node, std::string_view example,
                                       std::string_view key, std::string_view default_name) {
  const bool is_named = node.settings.text(key) != nullptr;
  if (!is_named && default_name.empty()) return std::nullopt;
  const std::string name = node.settings.text_or(key, default_name);
  if (name.find_first_of(":={@") != std::string::npos || name.starts_with("whsec_")) {
    node.diagnostics.error(
        node.settings.where(),
        fmt::format("'{}' in {} looks like the secret itself", key, node.settings.owner()),
        "write a name there, such as MY_SECRET, and store the value with `penstock secret create "
        "MY_SECRET` or put it in the variable PENSTOCK_SECRET_MY_SECRET");
    return std::nullopt;
  }
  if (node.offline) return std::nullopt;
  const auto value = secret_value(node.environment, name);
  if (!value) {
    report_unusable_secret(node, value.error(), key, default_name);
    return std::nullopt;
  }
  if (*value) return *value;

  std::string hint = fmt::format("run `penstock secret create {0}`, or export {1}{0}='{2}'",
                                 secret_key(name), kPrefix, example);
  if (example.starts_with("postgres")) {
    hint +=
        fmt::format("; `penstock db start --secret {}` makes a local database", secret_key(name));
  }
  if (const auto meant = nearest(name, known_secrets(node.environment))) {
    hint = fmt::format("did you mean '{}'? Otherwise, {}", *meant, hint);
  }
  std::string message = fmt::format("the secret '{}' is not set", name);
  if (!is_named) message += fmt::format(", and {} has no '{}'", node.settings.owner(), key);
  node.diagnostics.error(node.settings.span(key), message, hint);
  return std::nullopt;
}

void report_unusable_secret(const NodeContext& node, const Error& error, std::string_view key,
                            std::string_view default_name) {
  node.diagnostics.error(node.settings.span(key),
                         fmt::format("the secret '{}' cannot be used: {}",
                                     node.settings.text_or(key, default_name), error.message),
                         error.hint);
}

}  // namespace penstock::config
