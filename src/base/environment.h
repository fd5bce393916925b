#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace penstock {

// Environment variables, read once at start so that the rest of the program holds no global state.
class Environment {
 public:
  using Variables = std::map<std::string, std::string, std::less<>>;

  Environment() = default;
  explicit Environment(Variables variables) : variables_(std::move(variables)) {}
  static Environment of_process();

  // An empty variable counts as unset.
  std::optional<std::string> get(std::string_view name) const;
  const Variables& all() const { return variables_; }

 private:
  Variables variables_;
};

}  // namespace penstock
