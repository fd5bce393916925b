#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include "base/error.h"

namespace penstock::postgres {

// A database and the credentials for it, as libpq's connection parameters.
struct Target {
  static constexpr std::string_view kExample = "postgres://user:password@host:5432/database";

  std::map<std::string, std::string> parameters;
  // How long the server may stay silent during a statement; zero for no limit.
  std::chrono::seconds socket_timeout{60};

  // Reads a URL, or Turbo's JSON secret. Errors never repeat any part of the text.
  static Result<Target> parse(std::string_view secret);

  std::size_t host_count() const;
  // Takes one host out of a list of several. False if it is the only one.
  bool drop_host(std::string_view host, std::string_view port);
};

}  // namespace penstock::postgres
