#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/error.h"

namespace penstock::postgres {

// A database and the credentials for it, as libpq's connection parameters.
struct Target {
  static constexpr std::string_view kExample = "postgres://user:password@host:5432/database";

  std::map<std::string, std::string> parameters;

  // Reads a URL, or Turbo's JSON secret. Errors never repeat any part of the text.
  static Result<Target> parse(std::string_view secret);
};

}  // namespace penstock::postgres
