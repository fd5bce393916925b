#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "config/node_context.h"

namespace penstock::config {

// The variable that holds this secret, if one is set. It outranks a stored secret.
std::optional<std::string> secret_variable(const Environment& environment, std::string_view name);

// From the variable, or else the store.
Result<std::optional<std::string>> secret_value(const Environment& environment,
                                                std::string_view name);

inline constexpr std::string_view kSecretNameKey = "secret_name";

// The value of the secret that the node's `key` names, or else `default_name`. Empty when offline,
// or after reporting that it is missing; `example` then shows the form that the value takes.
std::optional<std::string> find_secret(const NodeContext& node, std::string_view example,
                                       std::string_view key = kSecretNameKey,
                                       std::string_view default_name = {});

void report_unusable_secret(const NodeContext& node, const Error& error,
                            std::string_view key = kSecretNameKey,
                            std::string_view default_name = {});

// The node's secret as a `Secret`, which has `kExample`, `static Result<Secret> parse(text)` or
// `parse(text, environment)`, and perhaps `kDefaultName`.
template <class Secret>
std::optional<Secret> read_secret(const NodeContext& node, std::string_view key = kSecretNameKey) {
  std::string_view default_name;
  if constexpr (requires { Secret::kDefaultName; }) default_name = Secret::kDefaultName;
  const auto text = find_secret(node, Secret::kExample, key, default_name);
  if (!text) return std::nullopt;
  auto secret = [&] {
    if constexpr (requires { Secret::parse(*text, node.environment); }) {
      return Secret::parse(*text, node.environment);
    } else {
      return Secret::parse(*text);
    }
  }();
  if (secret) return *std::move(secret);
  report_unusable_secret(node, secret.error(), key, default_name);
  return std::nullopt;
}

}  // namespace penstock::config
