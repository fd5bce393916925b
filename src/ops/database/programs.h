#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <sys/types.h>

#include "base/environment.h"
#include "base/error.h"

// Finds and starts Postgres's own programs.
namespace penstock::ops {

// Looks in PENSTOCK_POSTGRES_BIN alone if that is set. Otherwise in Penstock's own libexec, beside
// the libpq that it loaded, and on PATH.
Result<std::filesystem::path> find_postgres_program(const Environment& environment,
                                                    std::string_view name);

// Postgres refuses to run as root, so there its programs and files belong to `nobody`.
Result<> hand_to_server_user(const std::filesystem::path& folder);

// How a program names the folder that it was started in. It gets there before it gives up root's
// rights, so this works even if `nobody` may not enter the folders above.
std::string name_from_within(const std::filesystem::path& folder);

struct PostgresLaunch {
  std::vector<std::string> command;
  std::filesystem::path folder;
  int input = -1;
  int output = -1;
  // If set, the program outlives this one, and holds a POSIX lock on this file while it lives.
  std::filesystem::path lock_file;
};

// Starts it as the server's user, with none of this process's variables or other descriptors.
Result<pid_t> spawn_postgres(const PostgresLaunch& launch);

// Runs it to its end and returns what it printed, which is also the message if it fails.
Result<std::string> run_to_end(std::vector<std::string> command,
                               const std::filesystem::path& folder, std::string_view input = {});

// Replaces this process, and so returns only a failure.
Error become(const std::vector<std::string>& command, const Environment::Variables& variables);

}  // namespace penstock::ops
