#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/error.h"

// The Postgres server that Penstock manages: one for each home, on loopback.
namespace penstock::ops {

struct StartedDatabase {
  bool was_running = false;
  std::string port;
  std::optional<std::string> former_port;  // If that one was taken.
  std::string secret;
  std::filesystem::path data;
};

// Makes it if need be, and stores its address as a secret: `secret`, or else the one last used, or
// else DATABASE.
Result<StartedDatabase> start_database(const Environment& environment,
                                       const std::optional<std::string>& secret);

// False if it was not running.
Result<bool> stop_database(const Environment& environment);

struct DatabaseAddress {
  std::string url;  // Holds the password.
  bool running = false;
};
Result<DatabaseAddress> database_address(const Environment& environment);

// Replaces this process with psql, and so returns only a failure.
Result<> become_psql(const Environment& environment, std::vector<std::string> arguments);

}  // namespace penstock::ops
