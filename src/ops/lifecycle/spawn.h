#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <sys/types.h>

#include "base/environment.h"
#include "base/error.h"

namespace penstock::ops::lifecycle {

// Where a started process finds the supervisor's lock. The worker holds it too, so that a free lock
// means that both are gone.
inline constexpr int kLockDescriptor = 3;
inline constexpr int kCannotExecute = 127;  // An exit status.

// The process gets these descriptors and no others, the root as its folder, and default signals.
struct Launch {
  std::filesystem::path program;
  std::vector<std::string> arguments;
  Environment::Variables variables;
  int output = -1;  // Negative for /dev/null.
  int errors = -1;
  int lock = -1;
};

Result<std::filesystem::path> own_program();

// A child that is killed when the calling thread ends.
Result<pid_t> spawn_child(const Launch& launch);
// A process with no terminal, which is not the caller's child.
Result<> spawn_detached(const Launch& launch);

// Waits for a child to end, and returns its wait status.
int reap(pid_t child);

}  // namespace penstock::ops::lifecycle
